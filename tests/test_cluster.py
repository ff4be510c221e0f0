import os
import sys
import threading
import time
from importlib.metadata import version

import dask
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster

from support import HOST, free_port, wait_for
from support.recommender import log_of
from tuyere.errors import TuyereError
from tuyere.model.file import encode
from tuyere_trainer import api, cluster, jobs
from tuyere_trainer.jobs import jobs_on, run_jobs
from tuyere_trainer.modelling.findings import listening

pytestmark = pytest.mark.slow


def local(**options):
    return LocalCluster(
        host=HOST,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{HOST}:0"},
        silence_logs=50,
        **options,
    )


@pytest.fixture(scope="module")
def dask_client():
    """One worker, in a process of its own."""
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        started = local(n_workers=1)
    with started, Client(started, set_as_default=False) as client:
        yield client


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.5)


def finished(client, kind):
    def count(dask_worker):
        return sum(
            entry[0].startswith(kind) and entry[1:3] == ("executing", "memory")
            for entry in dask_worker.state.log
        )

    return sum(client.run(count).values())


def plant(rows=240):
    a, b, noise = np.random.default_rng(0).normal(size=(3, rows))
    return pl.DataFrame({"time": np.arange(rows) * 60.0, "a": a, "b": b, "y": a - 2 * b + noise / 10})


TASKS = {  # with quick methods, which search as the others do
    "anomaly": (plant(900).with_columns(device=pl.Series(["p1", "p2", "p3"] * 300)), {}),
    "softsensor": (plant(100), {"target": "y", "method": "rbf", "centres": 3}),
    "endpoint": (plant(132).with_columns(heat=pl.int_range(132) // 11), {"batch": "heat", "method": "bp"}),
    "intrusion": (plant(150).select("a", "b", attack=pl.col("a") > 0), {"label": "attack"}),
    "recommender": (log_of(range(60), 5), {"source": log_of(range(80), 6, "song")}),
}


@pytest.mark.parametrize("task", TASKS)
def test_workers_fit_the_very_model_that_one_machine_fits(dask_client, task, monkeypatch):
    monkeypatch.setattr("tuyere_trainer.recipes.recommender.methods.MOST_ROWS_FOR_HSGE", 0)  # it is slow
    table, options = TASKS[task]
    before = finished(dask_client, "fit")
    there = api.train(task, table, cluster=dask_client.scheduler.address, **options)
    assert finished(dask_client, "fit") > before
    assert encode(there) == encode(api.train(task, table, **options))  # so the address is not in it


def test_the_flag_takes_an_address_and_names_one_that_is_wrong(dask_client, tuyere, tmp_path, monkeypatch):
    log_of(range(30), 4).write_csv(tmp_path / "log.csv")
    train = "train", "recommender", tmp_path / "log.csv", "--method", "neighbours", "-o", tmp_path / "m"
    assert "Fitting on 1 worker" in tuyere(*train, "--cluster", dask_client.scheduler.address).err
    monkeypatch.setattr(cluster, "PATIENCE", 0.5)
    for address in f"tcp://{HOST}:{free_port()}", f"tpc://{HOST}:{free_port()}", "":
        assert "cannot reach a Dask scheduler" in tuyere(*train, "--cluster", address, fails=True).err
    monkeypatch.setattr(jobs, "find_spec", lambda name: None)
    assert "tuyere[cluster]" in tuyere(*train, "--cluster", dask_client.scheduler.address, fails=True).err


def test_results_come_in_order_and_a_shared_array_travels_once(dask_client):
    shared, before = np.arange(100_000.0), finished(dask_client, "bytes")
    with jobs_on(dask_client):
        assert list(run_jobs(np.take, ((shared, n) for n in range(200)), "", total=200)) == list(range(200))
        assert list(run_jobs(os.getpid, [()], "")) == list(dask_client.run(os.getpid).values())
    assert finished(dask_client, "bytes") == before + 1
    assert list(run_jobs(os.getpid, [()], "")) == [os.getpid()]


def test_a_fit_that_fails_or_ends_its_worker_is_an_error_and_no_hang(dask_client):
    with jobs_on(dask_client):
        with pytest.raises(TuyereError, match="No such file"):
            list(run_jobs(api.load, [("no-such-model",)], ""))
        with pytest.raises(TuyereError, match="lacks no_such_library"):
            list(run_jobs(__import__, [("no_such_library",)], ""))
        with pytest.raises(TuyereError, match="ended every worker"):
            list(run_jobs(os._exit, [(1,)], ""))
    dask_client.wait_for_workers(1)


@pytest.mark.parametrize(("other", "why"), [(True, "has tuyere 0.0.1"), (False, "has no tuyere")])
def test_workers_must_have_this_version(dask_client, tmp_path, other, why):
    if other:
        (tmp_path / "tuyere-0.0.1.dist-info").mkdir()
        (tmp_path / "tuyere-0.0.1.dist-info/METADATA").write_text("Name: tuyere\nVersion: 0.0.1\n")

    def swap(path):
        old, sys.path[:] = sys.path[:], path
        return old

    (usual,) = dask_client.run(swap, [str(tmp_path)]).values()
    try:
        with pytest.raises(TuyereError, match=f"{why}; install tuyere {version('tuyere')}"):
            api.train("anomaly", plant(), cluster=dask_client)
    finally:
        dask_client.run(swap, usual)


def test_a_cluster_without_workers_is_an_error(impatient):
    with local(n_workers=0) as empty, pytest.raises(TuyereError, match="no worker"):
        api.train("anomaly", plant(), cluster=empty.scheduler_address)


@pytest.mark.parametrize(("loss", "why"), [("workers", "no worker"), ("scheduler", "went away")])
def test_losing_the_cluster_during_a_fit_is_an_error_and_no_hang(monkeypatch, loss, why):
    monkeypatch.setattr(cluster, "PATIENCE", 1)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        local(n_workers=1, processes=False, protocol="tcp://") as own,
        jobs_on(own.scheduler_address),
    ):
        lose = (lambda: own.scale(0)) if loss == "workers" else (lambda: own.sync(own.scheduler.close))
        (timer := threading.Timer(0.2, lose)).start()
        with pytest.raises(TuyereError, match=why):
            list(run_jobs(time.sleep, [(0.1,)] * 200, ""))
        timer.join()


def test_cancelling_drops_the_jobs_that_wait_and_leaves_the_client_open(dask_client):
    cancel, before = threading.Event(), finished(dask_client, "fit")
    with pytest.raises(api.Cancelled), jobs_on(dask_client), listening(lambda event: cancel.set(), cancel):
        list(run_jobs(time.sleep, [(0.05,)] * 160, ""))
    wait_for(lambda: not dask_client.cluster.scheduler.tasks)
    assert finished(dask_client, "fit") < before + 8  # of 15 batches
    assert dask_client.submit(abs, -1).result() == 1
