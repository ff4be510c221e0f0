"""Independent fits, which run in this process, on this machine's cores or on a cluster."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import Any, TypeVar

from tuyere.errors import TuyereError
from tuyere_trainer.modelling.findings import Cancelled, Progress, emit

Result = TypeVar("Result")
PROGRESS_SECONDS = 5.0

_run_on_cluster: ContextVar[Any] = ContextVar("run_on_cluster", default=None)


@contextmanager
def jobs_on(cluster: Any) -> Iterator[None]:
    """Within it, `run_jobs` uses this Dask cluster, unless it is None."""
    if cluster is None:
        yield
        return
    if not find_spec("distributed"):
        raise TuyereError("--cluster needs Dask; pip install 'tuyere[cluster]'")
    from tuyere_trainer.cluster import connect, run_on

    with connect(cluster) as client:
        token = _run_on_cluster.set(partial(run_on, client))
        try:
            yield
        finally:
            _run_on_cluster.reset(token)


def run_jobs(
    work: Callable[..., Result],
    jobs: Iterable[tuple[Any, ...]],
    what: str,
    *,
    heavy: bool = False,
    total: int | None = None,
) -> Iterator[Result]:
    """`work(*job)` for each job, in order. `what` names the jobs, and `total` counts those of a generator.

    Without a cluster they run in this process, or on all cores if they are several, and `heavy` enough to
    repay starting processes. So `work` is a module's function that neither emits findings nor changes its
    arguments. A large array that several jobs use travels once.
    """
    total = len(jobs) if isinstance(jobs, Sized) else total
    fit = partial(_on_one_thread, work)
    if run := _run_on_cluster.get():
        results = run(fit, jobs, total or 0)
    else:
        from joblib import Parallel, delayed

        processes = -1 if heavy and total != 1 else 1
        results = Parallel(processes, return_as="generator")(delayed(fit)(*job) for job in jobs)
    said = time.monotonic()
    for done, result in enumerate(results, 1):
        due = time.monotonic() - said > PROGRESS_SECONDS
        if due:
            said = time.monotonic()
        try:
            emit(Progress(what, done, total), quiet=not due)
        except Cancelled as cancelled:
            results.throw(cancelled)  # so that the jobs that wait are dropped at once
        yield result


def _on_one_thread(work: Callable[..., Result], *job: Any) -> Result:
    """Sums depend on the number of threads, and a model must not depend on where it was fitted."""
    with _thread_pools(len(sys.modules)).limit(limits=1):
        return work(*job)


@lru_cache(1)
def _thread_pools(modules: int) -> Any:
    """Finding them takes milliseconds, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
