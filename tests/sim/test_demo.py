import json
import os
import re
import signal
import sys

import pytest

from support import COMMAND, listening, process, wait_for
from support.agent import OPENER

pytestmark = pytest.mark.slow


@pytest.fixture
def demo(tmp_path):
    """Starts it with a temporary folder and a working folder that we can look into afterwards."""
    (scratch := tmp_path / "scratch").mkdir()
    said = tmp_path / "said"

    def start(*flags):
        env = {**os.environ, "TMPDIR": str(scratch)}
        return process(
            *COMMAND, "demo", *flags, stdout=log, stderr=log, cwd=scratch, env=env, start_new_session=True
        )

    with said.open("wb") as log:
        yield start, said.read_text
    assert "Traceback" not in said.read_text()
    assert not list(scratch.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C as a signal")
def test_the_demo_alarms_counts_down_and_leaves_nothing_after_ctrl_c(demo):
    start, said = demo
    with start() as running:

        def shows(pattern):
            assert running.poll() is None, said()
            return re.search(pattern, said())

        wait_for(lambda: shows(r"ACTIVE +mote-03 +anomaly .*temperature"), 120)
        wait_for(lambda: shows(r"furnace: this heat ends in \d+ min"), 170)
        address, port = shows(r"http://127.0.0.1:(\d+)/").group(0, 1)
        with OPENER.open(address + "api/overview") as page:
            assert "mote-03" in json.dumps(json.load(page))
        os.killpg(running.pid, signal.SIGINT)
        assert running.wait(30) == 0
    assert not listening(int(port))
    with pytest.raises(ProcessLookupError):
        os.killpg(running.pid, 0)


def test_the_demo_ends_by_itself_after_its_seconds(demo):
    start, said = demo
    with start("--seconds", 1) as running:
        assert running.wait(200) == 0, said()
