import sys

import numpy as np
import pytest

from support.parity import Comparison
from tuyere.cli import main
from tuyere_sim.motes.faults import FAULTS

pytestmark = pytest.mark.slow

needs_pty = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")


def run(folder, line):
    assert main([word.format(folder) for word in line.split()]) == 0


@pytest.fixture(scope="module")
def motes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("motes")
    run(folder, "sim motes --motes 3 --duration 3days --faults 0 --csv {}/normal.csv")
    run(folder, "train anomaly {}/normal.csv -o {}/motes.tuyere")
    # At full speed, an agent rightly takes a clock that steps back for a backlog sent again.
    kinds = " ".join(f"--only {kind}" for kind in FAULTS if kind != "clock")
    # One more mote than training met.
    run(folder, "sim motes --motes 4 --faults 8 --start 2026-01-08T00:00Z --csv {}/live.csv " + kinds)
    lines = (folder / "live.csv").read_text().splitlines()
    for at in range(50, len(lines), 37):  # absent and bad readings, too
        lines[at] = lines[at].rpartition(",")[0] + (",NaN" if at % 2 else ",")
    (folder / "live.csv").write_text("\n".join(lines))
    return folder, folder / "motes.tuyere", folder / "live.csv"


def test_motes_over_mosquitto_raise_replays_alarms(motes, broker):
    replayed, live = Comparison(*motes, "--broker", broker.url).alarms
    assert len(replayed) > 10 and live == replayed


@needs_pty
@pytest.mark.parametrize("lines", ["json", "csv", "name:value"])
def test_motes_over_a_serial_port_raise_replays_alarms(motes, lines):
    replayed, live = Comparison(*motes, "--serial", "pty", "--lines", lines).alarms
    assert len(replayed) > 10 and live == replayed


def test_heats_over_modbus_get_replays_countdown(tmp_path):
    run(tmp_path, "sim furnace --heats 30 --period 60 --csv {}/heats.csv")
    flags = "--method grey --batch heat --when running --warn 30min"
    run(tmp_path, "train endpoint {}/heats.csv -o {}/heats.tuyere " + flags)
    run(tmp_path, "sim furnace --heats 2 --period 60 --seed 1 --csv {}/live.csv")
    found = Comparison(tmp_path, tmp_path / "heats.tuyere", tmp_path / "live.csv", "--modbus", "0")
    replayed, live = found.values
    assert np.isfinite(replayed[:, 0]).sum() > 150
    np.testing.assert_allclose(live, replayed, rtol=1e-9)
    assert found.qualities[0] == found.qualities[1]
    assert found.alarms[0] == found.alarms[1] != []
