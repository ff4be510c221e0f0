import json
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl
import pytest
import serial

from support import HOST, free_port, wait_for
from support.broker import Client, Mosquitto
from support.modbus import polling
from tuyere_sim.motes import Event, MoteOptions, simulate_motes
from tuyere_sim.outlets import open_outlet, plc
from tuyere_sim.outlets.outlet import OutletOptions
from tuyere_sim.playback import PlayOptions, read_recording

needs_pty = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")
TABLE = """time,device,temp,state
2026-03-01T08:00:00Z,kiln,20.5,idle
2026-03-01T08:00:01Z,kiln,,firing
2026-03-01T08:00:02Z,kiln,NaN,firing
"""
START = 1_772_352_000.0


@pytest.fixture
def table(tmp_path):
    (tmp_path / "kiln.csv").write_text(TABLE)
    return tmp_path / "kiln.csv"


@pytest.fixture
def heard(broker):
    with Client(broker.port, "#") as client:

        def messages(count):
            wait_for(lambda: len(client.heard) >= count)
            return [(topic, json.loads(body)) for topic, body in client.heard]

        yield messages


@contextmanager
def playing(simulated, speed=float("inf"), **options):
    with (
        open_outlet(simulated, OutletOptions(speed=speed, **options)) as outlet,
        ThreadPoolExecutor() as pool,
    ):
        played = pool.submit(outlet.play)
        try:
            yield outlet
            played.result(60)
        finally:
            outlet.stopping.set()


def test_absent_is_left_out_bad_is_null_and_text_is_spelt_out(tuyere, table, broker, heard):
    tuyere("sim", "play", table, "--broker", broker.url, "--speed", "max")
    assert heard(3) == [
        ("sim/kiln/state", {"time": START, "temp": 20.5, "state": "idle"}),
        ("sim/kiln/state", {"time": START + 1, "state": "firing"}),
        ("sim/kiln/state", {"time": START + 2, "temp": None, "state": "firing"}),
    ]


def test_times_without_a_zone_stay_so_and_a_name_cannot_bend_the_topic(tuyere, table, broker, heard):
    table.write_text(TABLE.replace("Z", "").replace("kiln", "hall/#2"))
    tuyere("sim", "play", table, "--broker", broker.url, "--speed", "max")
    topic, message = heard(3)[0]
    assert (topic, message["device"]) == ("sim/hall%2F%232/state", "hall/#2")
    assert message["time"] == "2026-03-01T08:00:00"


def test_a_recording_can_be_moved_to_now_and_is_paced(tuyere, table, broker, heard):
    began = time.time()
    tuyere("sim", "play", table, "--broker", broker.url, "--speed", 5, "--now")
    assert time.time() - began >= 0.4
    first, *others = [message["time"] for _, message in heard(3)]
    assert began - 1 <= first <= time.time() and others == [first + 1, first + 2]


def test_no_message_is_lost_at_full_speed_and_none_carries_a_label(tuyere, broker, heard):
    flags = "--duration", "8h", "--loss", 0, "--faults", 5, "--only", "drift", "--label"
    tuyere("sim", "motes", *flags, "--broker", broker.url, "--speed", "max")
    messages = heard(4800)
    assert len({(topic, message["time"]) for topic, message in messages}) == 4800
    assert not any("fault" in message for _, message in messages)


def test_assays_reach_the_gateway_late_and_dated_by_their_sampling(tuyere, broker, heard, tmp_path):
    flags = "--heats", 1, "--period", 60, "--lab", tmp_path / "lab.csv", "--gateway", "hall"
    rows = int(tuyere("sim", "furnace", *flags, "--broker", broker.url, "--speed", 10_000).err.split()[-2])
    lab = pl.read_csv(tmp_path / "lab.csv", try_parse_dates=True)
    messages = heard(rows + len(lab))
    assays = [
        (at, message) for at, (topic, message) in enumerate(messages) if topic == "tuyere/hall/lab/furnace"
    ]
    assert sorted((assay["time"], assay["value"]) for _, assay in assays) == [
        (sampled.timestamp(), zinc) for sampled, _, zinc in lab.rows()
    ]
    at, first = assays[0]
    assert messages[at - 1][1]["time"] - first["time"] > 600


@needs_pty
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("json", [f'{{"device":"kiln","time":{START + 2},"temp":null,"state":"firing"}}']),
        ("name:value", [f"device:kiln,time:{START + 2},temp:nan,state:firing"]),
        ("csv", ["device,time,temp,state", f"kiln,{START + 2},nan,firing"]),
    ],
)
def test_lines_wait_for_a_late_reader(table, tmp_path, lines, expected):
    link = tmp_path / "port"
    with playing(read_recording([table], PlayOptions()), serial="pty", link=link, lines=lines):
        time.sleep(0.2)
        with serial.Serial(str(link), timeout=30) as port:
            text = port.read_until(expected[-1].encode() + b"\r\n").decode()
    assert text.count("kiln") == 3 and text.splitlines()[-len(expected) :] == expected
    assert not link.is_symlink()


@needs_pty
def test_a_reboot_puts_noise_on_the_line():
    simulated = simulate_motes(MoteOptions(motes=1, duration=180, loss=0), [Event("reboot", 0, None, 2, 1)])
    with playing(simulated, serial="pty") as outlet, serial.Serial(outlet.port.name, timeout=30) as port:
        lines = [port.readline() for _ in range(7)]
    assert b"\xff" in lines[3] and json.loads(lines[6])["temperature"] == 85


@pytest.mark.parametrize("where", ["0", pytest.param("pty", marks=needs_pty)])
def test_a_plc_at_full_speed_shows_every_row_whole_to_the_settings_it_prints(where, tmp_path, monkeypatch):
    monkeypatch.setattr(plc, "LAST_WAIT", 0.5)
    columns = {f"tag{j}": [j + i / 3 for i in range(20)] for j in range(40)}  # more than one request holds
    pl.DataFrame({"time": [START + i for i in range(20)], "device": ["a", "b"] * 10, **columns}).write_csv(
        tmp_path / "wide.csv"
    )
    with playing(read_recording([tmp_path / "wide.csv"], PlayOptions()), modbus=where) as outlet:
        settings = tomllib.loads(outlet.source_settings)["sources"]["plc"]
        with polling(**settings | {"every": 0.002}) as polled:
            records = sorted(polled.first(20), key=lambda record: record.time)
    assert records == [
        ("ab"[i % 2], START + i, {name: values[i] for name, values in columns.items()}) for i in range(20)
    ]


def test_a_plc_shows_its_first_row_to_the_first_poll(table):
    outlet = open_outlet(read_recording([table], PlayOptions()), OutletOptions(modbus="0"))
    settings = tomllib.loads(outlet.source_settings)["sources"]["plc"]
    with outlet, polling(**settings | {"every": 0.1}) as polled:
        assert polled.first(1)[0].time == START


def test_what_cannot_be_done_gives_its_cause(tuyere, table, tmp_path):
    for flags, cause in [
        (["--broker", f"mqtt://{HOST}:{free_port()}"], "cannot reach the broker"),
        (["--serial", tmp_path / "ttyUSB9"], "ttyUSB9"),
        (["--modbus", "70000"], "65535"),
        (["--serial", "pty", "--modbus"], "choose one"),
        (["--csv", table], "written over"),
        (["--csv", tmp_path / "nowhere/out.csv"], "no folder"),
        (["--truth", tmp_path / "truth.csv"], "no separate ground truth"),
    ]:
        assert cause in tuyere("sim", "play", table, *flags, fails=True).err
    assert "written over" in tuyere("sim", "play", tmp_path / "k*.csv", "--csv", table, fails=True).err
    assert table.read_text() == TABLE


def test_a_refused_login_is_an_error(tuyere, table, tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous false") as broker:
        assert "check the login" in tuyere("sim", "play", table, "--broker", broker.url, fails=True).err


@needs_pty
def test_a_link_to_something_else_is_not_replaced(tuyere, table, tmp_path):
    (link := tmp_path / "port").symlink_to(table)
    tuyere("sim", "play", table, "--serial", "pty", "--link", link, fails=True)
    assert link.readlink() == table
