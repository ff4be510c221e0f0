import io

import numpy as np
import polars as pl
import pytest

from support.machines import DAY, HOUR, fridge_run, pump_run
from tuyere_sim.machines.fridge import FridgeOptions, simulate_fridge
from tuyere_sim.machines.pump import PumpOptions
from tuyere_sim.outlets.outlet import OutletOptions
from tuyere_sim.outlets.plc import PlcOutlet
from tuyere_trainer.tables import read_tables


def minutes_on_and_off(recording):
    running = recording.column("current") > 3
    edges = np.flatnonzero(np.diff(running)) + 1
    spells = np.diff(recording.time[edges]) / 60
    return np.median(spells[running[edges[:-1]]]), np.median(spells[~running[edges[:-1]]])


@pytest.mark.parametrize("machine", ["pump", "fridge"])
def test_a_seed_repeats_its_run_and_a_longer_one_goes_on_from_it(tuyere, machine):
    first, again, other = (tuyere("sim", machine, "--duration", "2h", "--seed", n).out for n in (1, 1, 2))
    assert first == again != other
    assert tuyere("sim", machine, "--duration", "3days", "--seed", 1).out.startswith(first)


@pytest.mark.parametrize("seasons", [10, 0, -10])
def test_the_pump_follows_the_seasons(seasons):
    year = pump_run(364, seasons=seasons, period=HOUR)
    month = year.time.astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12 + 1

    def july_less_january(name):
        return year.column(name)[month == 7].mean() - year.column(name)[month == 1].mean()

    assert july_less_january("ambient") == pytest.approx(2 * seasons, abs=2)
    assert july_less_january("flow") == pytest.approx(seasons, abs=4)
    assert july_less_january("bearing") == pytest.approx(2.1 * seasons, abs=2.5)


def test_the_pump_works_harder_on_weekdays_and_its_winding_lags():
    week = pump_run(7, period=HOUR)
    noons = week.column("flow")[12::24]
    assert noons[:5].min() > noons[5:].max() + 10
    assert np.corrcoef(week.column("flow"), week.column("pressure"))[0, 1] < -0.95
    healthy, blocked = (pump_run(1, *fault, period=60) for fault in ([], ["1h:blocked-fan"]))
    extra = blocked.column("winding") - healthy.column("winding")
    assert extra[90] / extra[300] == pytest.approx(1 - 1 / np.e, abs=0.1)


@pytest.mark.parametrize("kind", PumpOptions.FAULTS)
def test_a_pumps_fault_moves_its_signal_and_only_a_burst_pipe_moves_others(kind):
    healthy, faulty = pump_run(6), pump_run(6, f"2days..4days:{kind}")
    differs = np.abs(faulty.values - healthy.values) > 0.02
    moved = {name for name, column in zip(healthy.names, differs.T, strict=True) if column.any()}
    assert moved == ({*healthy.names} - {"ambient"} if kind == "burst-pipe" else {PumpOptions.FAULTS[kind]})
    assert not differs[: 2 * 144].any() and not differs[5 * 144 :].any()


def test_wear_grows_by_a_tenth_of_a_degree_a_day():
    extra = pump_run(60, "10days:bearing-wear").column("bearing") - pump_run(60).column("bearing")
    np.testing.assert_allclose(extra[[20 * 144, 50 * 144]], [1, 4], atol=0.02)


@pytest.mark.parametrize("period", [5, 60])
def test_the_fridge_keeps_its_band_and_its_pace_at_any_period(period):
    day = simulate_fridge(FridgeOptions(duration=DAY, period=period)).recording
    np.testing.assert_allclose(minutes_on_and_off(day), [17, 28], atol=2)
    np.testing.assert_allclose(np.quantile(day.column("temperature"), [0, 1]), [3, 5], atol=0.2)


@pytest.mark.parametrize(("kind", "on", "off"), [("short-cycles", 6, 10), ("weak-cooling", 48, 28)])
def test_a_fridges_fault_changes_its_cycle_within_the_usual_range(kind, on, off):
    faulty = fridge_run(2, f"0:{kind}")
    np.testing.assert_allclose(minutes_on_and_off(faulty), [on, off], rtol=0.15)
    assert np.abs(faulty.column("temperature") - 4).max() < 1.2


def test_a_fridge_that_never_stops_stays_cold_and_cycles_again_once_mended():
    faulty = fridge_run(1, "2h..12h:never-stops")
    assert faulty.column("current")[3 * 60 : 12 * 60].min() > 5
    assert faulty.column("current")[12 * 60 : 13 * 60].min() < 1
    assert np.abs(faulty.column("temperature") - 4).max() < 1.2


def test_the_truth_and_the_labels_tell_of_overlapping_faults(tuyere, tmp_path):
    table, truth = tmp_path / "pump.csv", tmp_path / "truth.csv"
    faults = "--fault", "2h..3h:blocked-fan", "--fault", "1h:imbalance"
    tuyere("sim", "pump", "--duration", "4h", *faults, "--label", "--csv", table, "--truth", truth)
    hours = ["normal", "imbalance", "blocked-fan", "imbalance"]
    assert pl.read_csv(table)["fault"].to_list() == np.repeat(hours, 6).tolist()
    assert [(*row[:3], row[3][11:16], row[4][11:16]) for row in pl.read_csv(truth).rows()] == [
        ("pump", "vibration", "imbalance", "01:00", "03:50"),
        ("pump", "winding", "blocked-fan", "02:00", "02:50"),
    ]
    recording = read_tables([table])
    assert (recording.devices, recording.clock, len(recording)) == (["pump"], "utc", 24)


def test_a_healthy_run_has_an_empty_truth_and_no_label(tuyere, tmp_path):
    out = tuyere("sim", "fridge", "--duration", "1h", "--truth", tmp_path / "truth.csv").out
    assert pl.read_csv(io.StringIO(out)).columns == ["time", "device", "temperature", "current"]
    assert (tmp_path / "truth.csv").read_text().split() == ["device,signal,kind,start,end"]


def test_a_live_outlet_sends_no_label():
    simulated = simulate_fridge(FridgeOptions(duration=HOUR, fault=("0:never-stops",), label=True))
    with PlcOutlet(simulated, OutletOptions(modbus="0")) as outlet:
        assert [*outlet.message(0)] == ["time", "temperature", "current"]


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("pump --fault imbalance", "write FROM:KIND"),
        ("pump --fault 1h:never-stops", "KIND is bearing-wear, "),
        ("pump --fault soon:imbalance", '"soon" is not a duration'),
        ("pump --fault 2h..1h:imbalance", "covers no reading"),
        ("pump --fault 30days:imbalance", "within the --duration of 28 days"),
        ("pump --seasons nan", "--seasons must be from -30 to 30"),
        ("fridge --period 0", "--period must be from 1s"),
        ("fridge --period 1 --duration 1year", "over 20,000,000 readings"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(tuyere, line, why):
    assert why in tuyere("sim", *line.split(), fails=True).err
