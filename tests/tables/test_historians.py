"""Exports in the shapes of real historians. All names and values are invented."""

import csv
import io
from pathlib import Path

import pytest

from tuyere.errors import TuyereError
from tuyere_trainer.tables import TableOptions, read_tables
from tuyere_trainer.tables.rows.clocks import common_clock

FOLDER = Path(__file__).with_name("historians")
WINCC = FOLDER / "wincc_tag_log.csv"

# For each signal, its readings as "UTC time of day=value".
EXPORTS = {
    "citect_process_analyst.txt --zone Australia/Sydney --day-first": {
        "Pane1-BathTemp": "08:15:00=1538.5 08:15:05.250=1539.25 08:15:10.500=NaN",
        "Pane1-O2Flow": "08:15:00=NaN 08:15:05.250=412 08:15:10.500=415.5 08:15:15.750=418",
        "Pane2-TempHighAlarm": "08:15:00=Off 08:15:05.250=Off 08:15:10.500=High [Unacknowledged] "
        "08:15:15.750=High [Acknowledged]",
    },
    "ignition_wide.csv --zone America/Chicago": {
        "Furnace1/Bath Temp": "08:15:00=1538.5 08:15:05.250=1539.25 08:15:10=1540",
        "Furnace1/O2 Flow": "08:15:05.250=412 08:15:10=415.5",
        "Furnace1/Lance Down": "08:15:00=0 08:15:05.250=1 08:15:10=1",
    },
    "ignition_tall.csv --zone America/Chicago": {
        "[default]Furnace1/Bath Temp": "08:15:00=1538.5 08:15:05.250=1539.25 08:15:10=NaN",
        "[default]Furnace1/O2 Flow": "08:15:02=412 08:15:10=415.5",
    },
    "wincc_tag_log.csv --zone Europe/Berlin": {
        "Ofen1_Badtemperatur": "00:30:00=1538.5 00:59:50=1539.25 01:00:10=1540 01:30:00=1541.75 02:05:00=NaN",
        "Ofen1_Kühlwasser": "00:30:00=31.25 00:59:50=NaN 01:30:00=31.5 02:05:00=NaN",
    },
    "osisoft_pi_tall.csv --zone America/New_York": {
        "F1:TI101.PV": "08:00:00=NaN 08:15:00=1538.5 08:15:30.500=1539.25 08:16:00=NaN 08:21:00=1541",
        "F1:FI205.PV": "08:15:00=412 08:17:00=NaN 08:19:00=NaN 08:45:00=415.5",
        "F1:P301.STS": "08:15:00=Running 08:18:00=Stopped",
    },
    "influxdb_annotated.csv": {
        "furnace,zone=roof/temp": "08:15:00=1184.5 08:15:10.123456=1185.25",
        "furnace,zone=hearth/temp": "08:15:00=1102.5 08:15:10=NaN",
        "furnace,zone=roof/door_open": "08:15:00=0",
    },
    "home_assistant_history.csv": {
        "sensor.kiln_temperature": "08:15:00=612.4 08:17:41.208=NaN 08:19:02.951=NaN 08:19:03.377=618.9",
        "binary_sensor.kiln_door": "08:15:00=0 08:16:20.540=1",
    },
}


@pytest.mark.parametrize("command", EXPORTS)
def test_each_export_gives_its_readings(tuyere, command):
    name, *flags = command.split()
    found = {}
    for row in csv.DictReader(io.StringIO(tuyere("inspect", FOLDER / name, "--readings", *flags).out)):
        assert row["time"].startswith("2026-10-25T" if name == WINCC.name else "2026-03-10T")
        found.setdefault(row["name"], []).append(f"{row['time'][11:].removesuffix('Z')}={row['value']}")
    assert {name: " ".join(readings) for name, readings in found.items()} == EXPORTS[command]


def test_a_date_that_could_be_either_way_round_names_the_flags(tuyere):
    said = tuyere("inspect", FOLDER / "citect_process_analyst.txt", fails=True).err
    assert "10/03/2026" in said and "--day-first or --month-first" in said


def test_winccs_serial_time_settles_the_order_of_day_and_month(read):
    log = '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"\n"a";"{} 12:00:00";1;1;46091500000\n'
    assert read(log.format("10.03.2026")).time == read(log.format("03/10/2026")).time == 1773144000


def test_local_times_join_with_utc_lab_results_only_once_their_zone_is_given(save):
    lab = save("time,carbon\n2026-10-25T00:30:00Z,0.4\n2026-10-25T01:30:00Z,0.3\n", "lab.csv")
    with pytest.raises(TuyereError, match="--zone"):
        read_tables([WINCC, lab])
    with pytest.raises(TuyereError, match="--zone"):
        common_clock({"the log": read_tables([WINCC]).clock, "the lab": read_tables([lab]).clock})

    joined = read_tables([WINCC, lab], TableOptions(zone="Europe/Berlin"))
    sampled = joined.rows(joined.column("carbon") > 0)
    assert sampled.column("Ofen1_Badtemperatur").tolist() == [1538.5, 1541.75]
    assert sampled.time[1] - sampled.time[0] == 3600


def test_without_a_zone_the_repeated_hour_keeps_both_its_passes_in_order():
    column = read_tables([WINCC]).column("Ofen1_Badtemperatur")
    assert column[:4].tolist() == [1538.5, 1539.25, 1540, 1541.75]


def test_a_wincc_log_of_many_tags_may_begin_at_midnight(read):
    rows = (
        f"T{n % 60};13.03.2026 00:00:0{n // 60};1;1;{46094e6 + n // 60 * 11.57:.0f}\n" for n in range(120)
    )
    recording = read("VarName;TimeString;VarValue;Validity;Time_ms\n" + "".join(rows))
    assert recording.time.tolist() == [1773360000, 1773360001]


@pytest.mark.parametrize(
    ("title", "separator", "quote"), [("Export\n\n", ",", ""), ("", ";", ""), ("", ",", '"')]
)
def test_influxdbs_series_stay_apart_after_a_spreadsheet_has_saved_them(read, title, separator, quote):
    original = Path(__file__).with_name("historians").joinpath("influxdb_annotated.csv").read_text()
    rows = (
        separator.join(quote + cell + quote for cell in line.split(",")) for line in original.splitlines()
    )
    found, expected = read(title + "\n".join(rows)), read(original)
    assert (found.names, str(found.values)) == (expected.names, str(expected.values))
