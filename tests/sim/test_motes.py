import io

import numpy as np
import polars as pl
import pytest

from tuyere_sim.motes import MoteOptions, simulate_motes
from tuyere_sim.motes.faults import FAULTS, Event
from tuyere_sim.simulation import USUAL_START
from tuyere_trainer.tables import read_tables

DAY = 86_400


def readings(events=(), **options):
    return simulate_motes(MoteOptions(**{"motes": 1, "loss": 0, **options}), events).recording


def test_a_seed_repeats_its_run(tuyere):
    first, again, other = (tuyere("sim", "motes", "--duration", "2h", "--seed", n).out for n in (1, 1, 2))
    assert first == again != other


def test_another_start_gives_the_same_motes_another_day():
    days = [readings(motes=8, start=USUAL_START + n * DAY) for n in (0, 5)]
    assert not np.array_equal(days[0].values, days[1].values)
    strengths = [[day.column("rssi")[day.device == mote].mean() for mote in range(8)] for day in days]
    assert np.std(strengths[0]) > 3
    np.testing.assert_allclose(*strengths, atol=0.5)


def test_afternoons_are_warm_and_nights_are_dark_in_the_sensors_own_steps():
    day = readings(motes=5)
    hour, temperature, light = day.time % DAY // 3600, day.column("temperature"), day.column("light")
    assert temperature[hour == 15].mean() > temperature[hour == 3].mean() + 2
    assert light[hour == 12].min() > 3 * light[hour == 0].max()
    assert not (temperature % 0.0625).any() and not (light % 1).any()


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_changes_the_mote_and_time_that_the_truth_names_and_nothing_else(kind):
    options = MoteOptions(motes=2, loss=0)
    event = Event(kind, 1, FAULTS[kind].signals[0], 700, FAULTS[kind].rows[0])
    healthy, faulty = simulate_motes(options, []), simulate_motes(options, [event])
    before, after = (
        {
            tuple(row)
            for row in np.c_[run.sent, run.recording.device, run.recording.time, run.recording.values]
        }
        for run in (healthy, faulty)
    )
    changed = np.array(list(before ^ after))
    [(device, signal, named, start, end)] = faulty.truth.rows()
    assert (device, signal, named) == ("mote-02", event.signal, kind)
    assert set(changed[:, 1]) == {1}
    assert start.timestamp() <= changed[:, 0].min() <= changed[:, 0].max() <= end.timestamp()


def test_a_dying_battery_sags_and_then_falls_silent():
    run = readings([Event("battery", 0, "battery", 100, 200)])
    last = np.diff(run.time).argmax()
    assert run.column("battery")[last] < 2.2 and run.time[last + 1] - run.time[last] > 1800


def test_a_walker_crosses_neighbouring_links_in_turn():
    truth = simulate_motes(MoteOptions(motes=50, faults=0.1, only=("walker",))).truth
    first = int(truth["device"][0][-2:])
    assert truth["device"][:3].to_list() == [f"mote-{first + n:02}" for n in range(3)]


def test_a_thousand_motes_lose_their_share_of_packets():
    run = readings(motes=1000, duration=1800, loss=0.2)
    assert len(np.unique(run.device)) == 1000
    assert len(run) == pytest.approx(0.8 * 30_000, rel=0.02)


def test_the_table_holds_the_readings_and_the_truth_stays_out_of_it(tuyere, tmp_path):
    table, truth = tmp_path / "motes.csv", tmp_path / "truth.csv"
    tuyere("sim", "motes", "--motes", 3, "--faults", 5, "--only", "spike", "--csv", table, "--truth", truth)
    read, made = read_tables([table]), simulate_motes(MoteOptions(motes=3, faults=5, only=("spike",)))
    assert read.names == ["temperature", "humidity", "light", "battery", "rssi"]
    np.testing.assert_array_equal(read.values, made.recording.values)
    np.testing.assert_allclose(read.time, made.recording.time, rtol=0, atol=1e-6)
    assert len(pl.read_csv(truth)) == len(made.truth) > 5


def test_a_label_is_added_only_on_request_and_as_text(tuyere):
    table = pl.read_csv(io.StringIO(tuyere("sim", "motes", "--only", "drift", "--label").out))
    assert set(table["fault"]) == {"normal", "drift"}


def test_no_fault_starts_while_settling():
    truth = simulate_motes(MoteOptions(faults=20, settle=DAY / 2)).truth
    assert truth["start"].min().timestamp() >= USUAL_START + DAY / 2


@pytest.mark.parametrize(
    "flags",
    [
        "--motes 20001",
        "--period 0",
        "--loss 1",
        "--faults -1",
        "--duration 9years",
        "--speed 0",
        "--start soon",
    ],
)
def test_an_impossible_run_is_refused_in_one_line(tuyere, flags):
    assert len(tuyere("sim", "motes", *flags.split(), fails=True).err.splitlines()) == 1
