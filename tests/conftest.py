import os
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from support.broker import Client, Mosquitto
from support.models import trained_detector
from tuyere.cli import main

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, and idle threads spin
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")


class Done(NamedTuple):
    out: str
    err: str


@pytest.fixture
def tuyere(capfd, caplog):
    """Runs the command in this process, which spares each test the imports."""

    def run(*words, fails=False):
        caplog.clear()
        status = main([str(word) for word in words])
        out, err = capfd.readouterr()
        assert bool(status) == fails, err
        return Done(out, "".join(f"{line}\n" for line in caplog.messages) + err)

    return run


@pytest.fixture
def interpreted(monkeypatch):
    """Kernels that are bound from here on run as plain Python, which checks every index."""
    monkeypatch.setenv("TUYERE_KERNELS", "python")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as started:
        yield started


@pytest.fixture
def client(broker):
    with Client(broker.port) as connected:
        yield connected


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    return trained_detector(tmp_path_factory.mktemp("detector"))
