"""`tuyere listen`, as its own process, on a real broker and a pseudo-terminal."""

import csv
import json
import os
import random
import signal
import subprocess
import time
import tomllib
from contextlib import contextmanager

import pytest

from support import COMMAND, HOST, free_port, process, wait_for
from support.agent import Agent
from support.decoding import SAMPLES
from tuyere.agent.settings.loader import read_settings
from tuyere.delivery import Delivery
from tuyere.formats import Context
from tuyere.listening.recorder import Recorder
from tuyere.listening.settings_file import as_toml, write_beside
from tuyere.listening.summary import summarise
from tuyere.listening.survey import EVERYTHING, Survey, choose_filter
from tuyere.sources.mqtt import MqttSettings
from tuyere.sources.serial import SerialSettings
from tuyere_trainer.tables import Roles, TableOptions, read_tables


@contextmanager
def listening(folder, *words):
    """Ends with Ctrl-C. What it printed is then in `out` and `err`."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with process(*COMMAND, "listen", "--record", "normal.csv", *words, cwd=folder, **pipes) as child:
        assert "Listening" in child.stderr.readline()
        yield child
        child.send_signal(signal.SIGINT)
        child.out, child.err = child.communicate(timeout=30)
        assert child.returncode == 0, child.err


def recorded(folder):
    with (folder / "normal.csv").open(newline="", encoding="utf-8") as file:
        return [(row["device"], row["name"], row["value"]) for row in csv.DictReader(file)]


def sources(folder):
    return tomllib.loads((folder / "gateway.toml").read_text("utf-8"))["sources"]


def test_listen_train_and_run_need_no_editing(tmp_path, broker, client, tuyere):
    noise, start = random.Random(0), time.time() - 1000

    def send(steps, fault=0):
        for step in steps:
            for device in ("fan", "pump"):
                fields = {"time": start + step, "seq": step, "millis": 997 * step, "temp": noise.gauss(50, 1)}
                fields |= {"motor": {"amps": noise.gauss(9, 1) + fault * (device == "pump")}}
                fields |= {"late": noise.gauss(0, 1)} if step >= 100 else {}
                client.publish(f"plant/{device}/state", fields)

    with listening(tmp_path, "--broker", broker.url) as listen:
        send(range(500))
        wait_for(lambda: len(recorded(tmp_path)) == 2 * (500 + 500 + 400))
    assert "plant/+/state: json, 1,000 messages" in listen.out
    assert "tuyere train anomaly normal.csv -o normal.tuyere" in listen.err
    assert {name for _, name, _ in recorded(tmp_path)} == {"temp", "motor/amps", "late"}
    tuyere("train", "anomaly", tmp_path / "normal.csv", "-o", tmp_path / "normal.tuyere")
    with Agent(tmp_path, tmp_path / "gateway.toml") as agent:
        agent.wait_for_sources()
        send(range(500, 530))
        send(range(530, 550), fault=30)
        [alarm] = wait_for(lambda: client.events("alarm", name="anomaly", state="active"))
    assert alarm["device"] == "pump"
    assert "motor/amps" in json.dumps(alarm["causes"])


def test_a_broker_of_many_vendors_gets_a_source_for_each(tmp_path, broker, client):
    messages = {
        "tele/plug/LWT": "Online",
        "tuyere/gw/status": '{"uptime": 1, "rows": 2}',
        "plant/pump/set": '{"speed": 1}',
        "tele/plug/SENSOR": (SAMPLES / "tasmota_sensor.json").read_text(),
        "zigbee2mqtt/store/door": (SAMPLES / "zigbee2mqtt.json").read_text(),
        "greenhouse/sensor/air/state": "21.7",
        "lab/in": '{"device": "=oven", "time": 5012, "note": "=1+1", "t": -2}',
        "hall/kiln/temp": "900",
    }
    with listening(tmp_path, "--broker", broker.url, "--zone", "Europe/Berlin") as listen:
        for topic, payload in messages.items():
            client.publish(topic, payload)
        wait_for(lambda: ("kiln", "temp", "900") in recorded(tmp_path))
    assert list(sources(tmp_path).values()) == [
        {"type": "mqtt", "topic": "tele/+/SENSOR"},
        {"type": "mqtt", "topic": "zigbee2mqtt/#"},
        {"type": "mqtt", "topic": "+/sensor/+/state"},
        {"type": "mqtt", "topic": "lab/+", "time_field": "", "device_field": "device"},
        {"type": "mqtt", "topic": "hall/+/+"},
    ]
    assert read_settings(tmp_path / "gateway.toml").zone == "Europe/Berlin"
    assert {
        ("plug", "AM2301/Humidity", "NaN"), ("store/door", "contact", "0"), ("greenhouse", "air", "21.7"),
        ("'=oven", "note", "'=1+1"), ("'=oven", "t", "-2"),
    } <= set(recorded(tmp_path))  # fmt: skip
    assert "tasmota" in listen.out
    assert "as not-readings" in listen.out


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_serial_header_is_kept_for_an_agent_that_joins_later(tmp_path):
    far, near = os.openpty()
    with listening(tmp_path, "--serial", os.ttyname(near), "--baud", "9600") as listen:
        os.write(far, b"ets Jun  8 2016 00:22:57\r\n" + (SAMPLES / "arduino_csv.txt").read_bytes())
        wait_for(lambda: len(recorded(tmp_path)) == 8)
    assert sources(tmp_path)["serial"] == {
        "type": "serial", "port": os.ttyname(near), "baud": 9600, "columns": ["millis", "temp", "light"],
    }  # fmt: skip
    assert "clock, left out" in listen.out
    os.close(far), os.close(near)


def test_it_adds_to_a_recording_and_leaves_the_settings_that_it_reads(tmp_path, broker, client):
    text = f'[broker]\nurl = "{broker.url}"\n[sources.a]\ntype = "mqtt"\ntopic = "p/+"\ngather = "line"\n'
    (tmp_path / "gateway.toml").write_text(text)
    for count in (1, 2):
        with listening(tmp_path, "gateway.toml"):
            client.publish("p/fan", {"amps": count}).wait_for_publish()
            wait_for(lambda: len(recorded(tmp_path)) == count)  # noqa: B023
    assert recorded(tmp_path) == [("line", "fan/amps", "1"), ("line", "fan/amps", "2")]
    assert [path.read_text() for path in tmp_path.glob("*.toml")] == [text]


def test_a_users_files_are_never_overwritten(tmp_path, tuyere, broker):
    mine = tmp_path / "gateway.toml"
    mine.write_text("mine")
    assert write_beside(mine, "new").name == write_beside(mine, "new").name == "gateway-2.toml"
    assert write_beside(mine, "newer").name == "gateway-3.toml"
    assert "not a recording" in tuyere("listen", "--broker", broker.url, "--record", mine, fails=True).err
    assert mine.read_text() == "mine"


def test_the_settings_hold_no_password_and_topics_stay_text():
    topic = 'a"\n[x]\\\x7f\U0001f321'
    tables = {"broker": {"url": "mqtt://me:secret@host"}, "sources": {"a": {"topic": topic}}, "models": {}}
    assert "secret" not in as_toml(tables)
    assert tomllib.loads(as_toml(tables))["sources"] == {"a": {"topic": topic}}


def test_nothing_to_hear_is_one_clear_error(tmp_path, tuyere, broker):
    output = "-o", tmp_path / "gateway.toml"
    assert (
        "no readings came"
        in tuyere("listen", "--broker", broker.url, "--seconds", 0.2, *output, fails=True).err
    )
    for flags in (("--broker", f"mqtt://{HOST}:{free_port()}"), ("--serial", tmp_path / "port")):
        [line] = tuyere("listen", *flags, *output, fails=True).err.splitlines()
        assert str(flags[1]).removeprefix("mqtt://") in line
    assert not list(tmp_path.glob("*.toml"))


def test_chosen_filters_never_overlap():
    chosen = []
    for topic in ["p/a/state", "p/b/state", "p/a/temp", "p/hall/one", "q/a/x", "q/a/state", "a/data"]:
        chosen.append(choose_filter(topic, topic.endswith("temp"), chosen))
    assert chosen == ["p/+/state", "p/+/state", "p/+/temp", "p/hall/one", "q/+/+", "q/+/+", "+/data"]


def test_train_reads_back_every_line_of_a_burst_and_names_that_look_like_formulas(tmp_path):
    source = SerialSettings(type="serial", port="none")
    survey = Survey({"serial": source}, Context(""), settled=False)
    survey.recorder = Recorder(tmp_path / "normal.csv")
    lines = [b'{"device": "-kiln", "@t": %d}' % (n * n % 97) for n in range(200)]
    survey.take("serial", Delivery([b""] * 200, lines), time.time())
    survey.recorder.close()
    recording = read_tables([tmp_path / "normal.csv"], TableOptions(), Roles())
    assert list(recording.devices) == ["-kiln"]
    assert recording.column("@t").tolist() == [n * n % 97 for n in range(200)]


@pytest.mark.parametrize("log", ["zeek_conn.log", "suricata_eve_flow.jsonl", "nfdump.csv"])
def test_a_flow_log_is_recognised_and_each_flow_is_recorded(tmp_path, log):
    path = SAMPLES.parents[1] / "flows" / log
    lines = [b'{"event_type": "stats", "stats": {"drops": 1}}', *path.read_bytes().splitlines() * 2]
    survey = Survey({"serial": SerialSettings(type="serial", port="none")}, Context(""), False)
    survey.recorder = Recorder(tmp_path / "normal.csv")
    survey.take("serial", Delivery([b""] * len(lines), lines), time.time())
    survey.recorder.close()
    assert survey.streams["serial"].learnt == {"format": "flows"}
    found, flows = read_tables([tmp_path / "normal.csv"]), read_tables([path])
    assert sorted(found.column("bytes_out")) == sorted([*flows.column("bytes_out")] * 2)


def test_the_pace_of_a_backlog_is_that_of_its_own_times():
    survey = Survey({"serial": SerialSettings(type="serial", port="none")}, Context(""), False)
    lines = [b'{"time": %d, "device": "d%d", "t": 1}' % (1.7e9 + 300 * (n // 2), n % 2) for n in range(10)]
    survey.take("serial", Delivery([b""] * 10, lines), time.time())
    assert "5 min" in "".join(summarise(survey, 0.1))


def surveyed(*messages):
    survey = Survey({EVERYTHING: MqttSettings(type="mqtt", topic="#")}, Context(""), settled=False)
    for topic, payload in messages:
        survey.take(EVERYTHING, Delivery([topic.encode()], [payload.encode()]), time.time())
    return survey


def test_a_decimal_comma_or_a_unit_is_one_number_and_a_doubtful_one_is_bad():
    survey = surveyed(*(("hall/oven/temp", it) for it in ("20,5", "21,5 °C", "1,200")))
    [stream] = survey.streams.values()
    [field] = stream.fields.values()
    assert (stream.learnt["topic"], list(stream.devices)) == ("hall/+/+", ["oven"])
    assert (field.name, field.kind, field.low, field.high, field.bad) == ("temp", "number", 20.5, 21.5, 1)
    assert "--columns" in "".join(summarise(survey, 1))


def test_on_a_port_a_comma_between_whole_numbers_needs_columns():
    for columns, fields in [((), []), (("temp",), ["temp"]), (("a", "b"), ["a", "b"])]:
        survey = Survey(
            {"s": SerialSettings(type="serial", port="none", columns=columns)}, Context(""), False
        )
        survey.take("s", Delivery([b""], [b"20,5"]), time.time())
        assert list(survey.streams["s"].fields) == fields
        assert ("ambiguous-comma" in "".join(summarise(survey, 1))) == (not fields)


def test_a_shellys_will_is_subscribed_to_and_is_no_signal():
    notification = (SAMPLES / "shelly_gen2_notifystatus.jsonl").read_text().splitlines()[0]
    [stream] = surveyed(("shelly1/online", "true"), ("shelly1/events/rpc", notification)).streams.values()
    assert stream.learnt == {"topic": "+/events/rpc", "format": "shelly"}
    assert list(stream.fields) == ["switch:0/apower", "switch:0/current"]
    assert stream.reader.tick(time.time() + 3600)


def test_unreadable_times_are_written_down():
    [stream] = surveyed(("lab/in", '{"time": "noon", "t": 1}')).streams.values()
    assert stream.learnt["time_field"] == ""
