"""Runs jobs as the futures of a Dask cluster. It needs the `cluster` extra.

Jobs and results travel as pickles of ours, so the scheduler needs no tuyere. No wait is endless: Dask alone
would wait for ever once the last worker has gone.
"""

import gc
import io
import logging
import pickle
import sysconfig
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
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
# Pickles of other versions may go wrong. These functions are the standard library's, which any worker has.
VERSIONS: dict[str, Callable[[], str]] = {"Python": sysconfig.get_python_version}
VERSIONS |= {name: partial(version, name) for name in ("tuyere", "numpy", "scipy", "scikit-learn", "joblib")}


@contextmanager
def connect(cluster: Any) -> Iterator[Client]:
    """`cluster` is a scheduler's address, or a client, which is left open."""
    opened = nullcontext(cluster) if isinstance(cluster, Client) else _client(str(cluster))
    with opened as client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        workers = _await_workers(client)
        _compare_versions(client)
        emit(Status(f"Fitting on {counted(len(workers), 'worker')}."))
        yield client


def run_on(
    client: Client, work: Callable[..., Any], jobs: Iterable[tuple[Any, ...]], total: int
) -> Generator[Any, None, None]:
    """`work(*job)` for each job, in order."""
    threads = sum(_await_workers(client))
    size = 1 + total // (BATCHES * threads)
    remaining = iter(jobs)
    sent: dict[int, Future] = {}
    pending: deque[Future] = deque()
    try:
        while batch := list(islice(remaining, size)):
            stop_if_cancelled()
            pending.append(_submit(client, (work, batch), sent))
            if len(pending) > QUEUED * threads and not isinstance(jobs, Sized):
                yield from _result(client, pending.popleft())
        while pending:
            yield from _result(client, pending.popleft())
    finally:  # Dask drops a job that has not begun once its future is released
        for future in (*pending, *sent.values()):
            future.release()
        sent.clear()


@contextmanager
def _scheduler_needed() -> Iterator[None]:
    try:
        yield
    except (CancelledError, OSError):
        raise TuyereError("the cluster's scheduler went away; start it again, and train again") from None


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


@_scheduler_needed()
def _await_workers(client: Client) -> list[int]:
    """How many threads each has."""
    if not (threads := client.nthreads()):
        emit(Status("Waiting for a worker..."))
    deadline = time.monotonic() + PATIENCE
    while not threads and time.monotonic() < deadline:
        stop_if_cancelled()
        time.sleep(POLL)
        threads = client.nthreads()
    if not threads:
        raise TuyereError(
            f"the cluster has had no worker for {PATIENCE:.0f} s; start some with `dask worker ADDRESS`"
        )
    return list(threads.values())


@_scheduler_needed()
def _compare_versions(client: Client) -> None:
    for name, ask in VERSIONS.items():
        ours = ask()
        for worker, theirs in client.run(ask, on_error="return").items():
            if theirs != ours:
                has = f"{name} {theirs}" if isinstance(theirs, str) else f"no {name}"
                raise TuyereError(f"the worker {worker} has {has}; install {name} {ours} there, as here")


@_scheduler_needed()
def _submit(client: Client, call: Any, sent: dict[int, Future]) -> Future:
    """The pickle of the call leaves out its large arrays. `sent` has the future of each, by `id`."""
    needed: set[int] = set()

    class Packer(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, np.ndarray) or value.nbytes < SHARED_BYTES:
                return None
            if id(value) not in sent:
                # As a task, which unlike scattered data outlives the worker that holds it.
                sent[id(value)] = client.submit(bytes, pickle.dumps(value), pure=False)
                weakref.finalize(value, sent.pop, id(value), None)
            needed.add(id(value))
            return id(value)

    def fit(packed: bytes, arrays: dict[int, bytes]) -> bytes:
        """On a worker. Being local, it is sent whole, and not by the name of its module."""
        loaded = {key: pickle.loads(array) for key, array in arrays.items()}

        class Unpacker(pickle.Unpickler):
            persistent_load = loaded.__getitem__

        work, batch = Unpacker(io.BytesIO(packed)).load()
        return pickle.dumps([work(*job) for job in batch])

    content = io.BytesIO()
    packer = Packer(content)  # while it lives, so do the arrays that it has met
    packer.dump(call)
    return client.submit(fit, content.getvalue(), {key: sent[key] for key in needed}, pure=False)


def _result(client: Client, future: Future) -> Any:
    with _scheduler_needed(), ExitStack() as stack:
        stack.callback(future.release)
        while not future.done():
            with suppress(TimeoutError):
                future.exception(POLL)
            if not future.done():
                stop_if_cancelled()
                _await_workers(client)
        error = future.exception()
        if not error:
            return pickle.loads(future.result())
    if isinstance(error, KilledWorker):
        raise TuyereError("a fit ended every worker that tried it; see their logs, and their --memory-limit")
    if isinstance(error, ImportError):
        raise TuyereError(f"a worker lacks {error.name or error}; install it there, as here")
    raise error
