"""An agent loads only what its settings use."""

import subprocess
import sys

from support.models import echo_model, saved

START = """
import sys
from pathlib import Path
from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import plans_of
from tuyere.agent.settings.loader import check_settings
import tuyere.commands.run

given = {
    "name": "gw",
    "state": "state",
    "broker": {"url": "mqtt://127.0.0.1:1"},
    "sources": {"plant": {"type": "mqtt", "topic": "plant/+"}},
    "models": {"echo": {"file": "echo.tuyere"}},
}
settings = check_settings(given, Path(sys.argv[1]))
Gateway(settings, plans_of(settings)).close()
print(*sys.modules)
"""


def test_an_agent_without_limits_does_not_import_their_modules(tmp_path):
    saved(echo_model(), tmp_path / "echo.tuyere")
    loaded = subprocess.check_output([sys.executable, "-c", START, tmp_path], text=True).split()
    assert "tuyere.agent.running.models" in loaded
    of_limits = "agent.running.limits", "agent.running.late_readings", "engine.every_reading"
    assert not {"difflib", *(f"tuyere.{name}" for name in of_limits)} & set(loaded)
