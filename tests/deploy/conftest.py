import sys

import pytest

from support.models import echo_model, saved
from tuyere.model import AlarmRule
from tuyere_deploy.keys import VARIABLE

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]  # they run what they flash


@pytest.fixture(autouse=True)
def signing_key(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "key.pem"))
    return tmp_path / "key.pem"


@pytest.fixture
def model(tmp_path):
    """Writes `pump.tuyere`, which alarms when `a` is above a limit."""

    def make(limit=100, name="pump"):
        rule = AlarmRule(name="high", reads="inputs[0]", limit=limit)
        return saved(echo_model("ab", [rule]), tmp_path / f"{name}.tuyere")

    return make
