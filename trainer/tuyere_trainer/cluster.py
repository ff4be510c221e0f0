"""Runs jobs as the futures of a Dask cluster. It needs the `cluster` extra.

Jobs and results travel as pickles of ours, so the scheduler needs no tuyere. No wait is endless: Dask alone
would wait for ever once the last worker has gone.
"""

import gc
import io
import logging
import pickle
import platform
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from itertools import islice
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, KilledWorker

from tuyere.errors import TuyereError
from tuyere.text import counted
from tuyere_trainer.modelling.findings import Status, emit, stop_if_cancelled

PATIENCE = 30.0  # seconds, for the scheduler to answer and for a worker to be there
POLL = 0.25  # seconds
BATCHES = 16  # for each thread. More jobs go several to a future, since each future costs milliseconds
QUEUED = 4  # batches for each thread, of jobs that are generated so as not to be in memory at once
SHARED_BYTES = 2**16  # a larger array travels once, however many jobs use it
ALIKE = ("tuyere", "numpy", "scipy", "scikit-learn", "joblib")  # pickles of other versions may go wrong


@contextmanager
def connect(cluster: Any) -> Iterator["Cluster"]:
    """`cluster` is a scheduler's address, or a client, which is left open."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))
        client = cluster if isinstance(cluster, Client) else stack.enter_context(_client(str(cluster)))
        with _scheduler_needed():
            workers = _await_workers(client)
            _compare_versions(client)
        emit(Status(f"Fitting on {counted(len(workers), 'worker')}."))
        connected = Cluster(client)
        stack.callback(connected.cancel)
        yield connected


def _client(address: str) -> Client:
    # Its tracebacks say no more than we do.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        if not address.strip():  # Dask would start a cluster of its own
            raise ValueError("the address is blank")
        return Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        why = str(error.__cause__ or error).rpartition(">: ")[2].partition("\n")[0]
    gc.collect()  # a half-made client that is still there at exit holds that up for a minute
    remedy = "give the address that `dask scheduler` prints, like tcp://HOST:8786"
    raise TuyereError(f'cannot reach a Dask scheduler at "{address}" ({why}); {remedy}')


def _await_workers(client: Client) -> list[int]:
    """How many threads each has."""
    deadline = time.monotonic() + PATIENCE
    threads = client.nthreads()
    if not threads:
        emit(Status("Waiting for a worker..."))
    while not threads:
        if time.monotonic() > deadline:
            raise TuyereError(
                f"the cluster has had no worker for {PATIENCE:.0f} s; start some with `dask worker ADDRESS`"
            )
        stop_if_cancelled()
        time.sleep(POLL)
        threads = client.nthreads()
    return list(threads.values())


def _compare_versions(client: Client) -> None:
    """With functions of the standard library, which a worker has even if it lacks ours."""
    found = {"Python": client.run(platform.python_version)}
    found |= {name: client.run(version, name, on_error="return") for name in ALIKE}
    for name, by_worker in found.items():
        ours = platform.python_version() if name == "Python" else version(name)
        parts = 2 if name == "Python" else None
        for worker, theirs in by_worker.items():
            if not isinstance(theirs, str) or theirs.split(".")[:parts] != ours.split(".")[:parts]:
                has = f"{name} {theirs}" if isinstance(theirs, str) else f"no {name}"
                raise TuyereError(f"the worker {worker} has {has}; install {name} {ours} there, as here")


@contextmanager
def _scheduler_needed() -> Iterator[None]:
    try:
        yield
    except (CancelledError, OSError):
        raise TuyereError("the cluster's scheduler went away; start it again, and train again") from None


class Cluster:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()

    def run(
        self, work: Callable[..., Any], jobs: Iterable[tuple[Any, ...]], total: int
    ) -> Generator[Any, None, None]:
        """`work(*job)` for each job, in order."""
        with _scheduler_needed():
            threads = sum(_await_workers(self._client))
        size = 1 + total // (BATCHES * threads)
        remaining = iter(jobs)
        sent: dict[int, Future] = {}
        pending: deque[Future] = deque()
        while batch := list(islice(remaining, size)):
            pending.append(self._submit(_fit_function(), *self._packed((work, batch), sent)))
            if len(pending) > QUEUED * threads and not isinstance(jobs, Sized):
                yield from self._result(pending.popleft())
        while pending:
            yield from self._result(pending.popleft())
        sent.clear()

    def cancel(self) -> None:
        """Dask drops a job that has not begun once its future is released."""
        for future in self._futures:
            future.release()

    def _submit(self, work: Callable[..., bytes], *arguments: bytes | Future) -> Future:
        stop_if_cancelled()
        with _scheduler_needed():
            future = self._client.submit(work, *arguments, pure=False)
        self._futures.add(future)
        return future

    def _packed(self, call: Any, sent: dict[int, Future]) -> list[bytes | Future]:
        """The call as a pickle, and then the large arrays that it leaves out. `sent` has those by `id`."""
        content = io.BytesIO()
        arrays: list[Future] = []
        submit = self._submit

        class Packer(pickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                if not isinstance(value, np.ndarray) or value.nbytes < SHARED_BYTES:
                    return None
                if id(value) not in sent:
                    # As a task, which unlike scattered data outlives the worker that holds it.
                    sent[id(value)] = submit(bytes, pickle.dumps(value))
                    weakref.finalize(value, sent.pop, id(value), None)
                if sent[id(value)] not in arrays:
                    arrays.append(sent[id(value)])
                return arrays.index(sent[id(value)])

        Packer(content).dump(call)
        return [content.getvalue(), *arrays]

    def _result(self, future: Future) -> Any:
        with _scheduler_needed():
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(POLL)
                if not future.done():
                    stop_if_cancelled()
                    _await_workers(self._client)
            error = future.exception()
            if not error:
                return pickle.loads(future.result())
        if isinstance(error, KilledWorker):
            raise TuyereError(
                "a fit ended every worker that tried it; see their logs, and their --memory-limit"
            )
        if isinstance(error, ImportError):
            raise TuyereError(f"a worker lacks {error.name or error}; install it there, as here")
        raise error


def _fit_function() -> Callable[..., bytes]:
    """What a worker runs. A local function is pickled whole, and not by the name of its module."""

    def fit(*packed: bytes) -> bytes:
        from tuyere_trainer.cluster import run_packed

        return run_packed(*packed)

    return fit


def run_packed(call: bytes, *arrays: bytes) -> bytes:
    """On a worker. Each batch has its own copy of the arrays."""

    class Unpacker(pickle.Unpickler):
        persistent_load = staticmethod(cache(lambda place: pickle.loads(arrays[place])))

    work, batch = Unpacker(io.BytesIO(call)).load()
    return pickle.dumps([work(*job) for job in batch])
