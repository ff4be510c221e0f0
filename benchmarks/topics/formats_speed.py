"""Each text format through the agent, beside a paho script that reads the same payloads."""

import json
import random
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from benchmarks import live, peers
from benchmarks.common import table
from support import COMMAND
from support.broker import Mosquitto

TITLE = "Speed of each payload format"
NAMES = ("temp", "hum", "press", "volt", "amps", "vib_x", "vib_y", "rpm")
DEVICES, RATE = 20, 2000
WARM, PACED, FLOOD = 5000, 1500, 8000  # messages

Values = dict[str, float]


class Payload(NamedTuple):
    topic: str
    write: Callable[[str, float, Values], object]  # from device, time and readings; text, or else JSON
    parse: Callable[[bytes], Values]  # as a script for just this payload would, with no care for bad ones
    prefix: str = ""  # of its signals' names


def iso(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")


def joined(values: Values, sign: str) -> str:
    return ",".join(f"{name}{sign}{value}" for name, value in values.items())


def split(text: bytes, sign: str) -> Values:
    return {name: float(value) for name, value in (pair.split(sign) for pair in text.decode().split(","))}


def named(values: Values) -> Values:
    return {name: values[name] for name in NAMES}


def senml(device: str, time: float, values: Values) -> list[dict[str, object]]:
    first, *rest = ({"n": name, "v": value} for name, value in values.items())
    return [{"bn": f"{device}:", "bt": time, **first}, *rest]


def kepware(device: str, time: float, values: Values) -> dict[str, object]:
    items = [{"id": name, "v": value, "q": True, "t": round(1000 * time)} for name, value in values.items()]
    return {"timestamp": round(1000 * time), "values": items}


def tts(device: str, time: float, values: Values) -> dict[str, object]:
    uplink = {"f_cnt": 1, "decoded_payload": values, "rx_metadata": [{"rssi": -80, "snr": 8}]}
    return {"end_device_ids": {"device_id": device}, "received_at": iso(time), "uplink_message": uplink}


PAYLOADS = {
    "Flat JSON": Payload("flat/{}", lambda d, t, v: {"time": t, **v}, lambda p: named(json.loads(p))),
    "Nested JSON": Payload(
        "nested/{}", lambda d, t, v: {"time": iso(t), "data": v}, lambda p: json.loads(p)["data"], "data/"
    ),
    "CSV": Payload(
        "csv/{}",
        lambda d, t, v: ",".join(map(str, [t, *v.values()])),
        lambda p: dict(zip(NAMES, map(float, p.split(b",")[1:]), strict=True)),
    ),
    "name:value": Payload(
        "pairs/{}", lambda d, t, v: joined({"time": t, **v}, ":"), lambda p: named(split(p, ":"))
    ),
    "Bare value, ESPHome": Payload(
        "{}/sensor/temp/state", lambda d, t, v: str(v["temp"]), lambda p: {"temp": float(p)}
    ),
    "InfluxDB line": Payload(
        "influx/{}",
        lambda d, t, v: f"pump,unit={d} {joined(v, '=')} {t * 1e9:.0f}",
        lambda p: split(p.split()[1], "="),
    ),
    "SenML": Payload("senml/{}", senml, lambda p: {it["n"]: it["v"] for it in json.loads(p)}),
    "Kepware": Payload(
        "kepware/{}", kepware, lambda p: {it["id"]: it["v"] for it in json.loads(p)["values"] if it["q"]}
    ),
    "Tasmota": Payload(
        "tele/{}/SENSOR",
        lambda d, t, v: {"Time": iso(t)[:-6], "ENERGY": v, "TempUnit": "C"},
        lambda p: json.loads(p)["ENERGY"],
        "ENERGY/",
    ),
    "Zigbee2MQTT": Payload(
        "zigbee2mqtt/{}", lambda d, t, v: {**v, "last_seen": iso(t)}, lambda p: named(json.loads(p))
    ),
    "The Things Stack": Payload(
        "v3/a/devices/{}/up", tts, lambda p: json.loads(p)["uplink_message"]["decoded_payload"]
    ),
    "ChirpStack": Payload(
        "application/a/device/{}/event/up",
        lambda d, t, v: {"time": iso(t), "deviceInfo": {"deviceName": d}, "object": v},
        lambda p: json.loads(p)["object"],
    ),
    "rtl_433": Payload(
        "rtl_433/gw/events",
        lambda d, t, v: {"time": iso(t), "model": "M", "id": int(d[1:]), **v},
        lambda p: named(json.loads(p)),
    ),
    "Shelly": Payload(  # last, since the agent goes on repeating its readings
        "{}/events/rpc",
        lambda d, t, v: {"src": d, "method": "NotifyStatus", "params": {"ts": t, "em:0": v}},
        lambda p: json.loads(p)["params"]["em:0"],
        "em:0/",
    ),
}


def readings(start: float, count: int) -> list[tuple[str, float, Values]]:
    noise = random.Random(count)
    return [
        (f"d{n % DEVICES}", round(start + n / RATE, 4), {it: round(noise.gauss(50, 1), 3) for it in NAMES})
        for n in range(count)
    ]


def messages(payload: Payload, count: int) -> list[live.Message]:
    bodies = [(it[0], payload.write(*it)) for it in readings(time.time() - count / RATE, count)]
    return [
        (payload.topic.format(device), (body if isinstance(body, str) else json.dumps(body)).encode())
        for device, body in bodies
    ]


def train(folder: Path, names: tuple[str, ...]) -> Path:
    rows = [
        [device, t, *(values[it] for it in names)] for device, t, values in readings(1.79e9, 400 * DEVICES)
    ]
    history, model = folder / "history.csv", folder / f"{len(names)}.tuyere"
    history.write_text("".join(",".join(map(str, row)) + "\n" for row in [["device", "time", *names], *rows]))
    subprocess.run([*COMMAND, "train", "anomaly", history, "-o", model], check=True, capture_output=True)
    return model


def write_settings(folder: Path) -> Path:
    """A source and a model for each format."""
    models, text = {names: train(folder, names) for names in (NAMES, NAMES[:1])}, "zone = 'UTC'\n"
    for number, (title, payload) in enumerate(PAYLOADS.items()):
        names = NAMES[:1] if "Bare" in title else NAMES
        text += (
            f"[sources.s{number}]\ntype = 'mqtt'\ntopic = '{payload.topic.format('+')}'\n"
            f"columns = {['time', *NAMES] if title == 'CSV' else []}\n"
            f"[models.m{number}]\nfile = '{models[names]}'\nsources = ['s{number}']\nstale_after = '1h'\n"
            f"inputs = {{ {', '.join(f'{it} = {payload.prefix + it!r}' for it in names)} }}\n"
        )
    (folder / "gateway.toml").write_text(text)
    return folder / "gateway.toml"


def measure(folder: Path) -> str:
    settings, rows = write_settings(folder), []
    with (
        Mosquitto(folder) as ours,
        Mosquitto(folder) as theirs,
        live.connected_agent(folder, ours.url, settings) as agent,
    ):
        for title, payload in PAYLOADS.items():
            sent, row = messages(payload, WARM + PACED + FLOOD), [title]
            for first, last, rate in ((WARM, WARM + PACED, RATE), (WARM + PACED + 100, len(sent), None)):
                part, warm = (sent[:last], first) if rate else (sent[first - 100 :], 100)
                script, _ = live.peer_rate(
                    __name__, theirs, sent[first - 100 : last][:4000], 100, rate, title
                )
                speed = live.agent_rate(agent, ours, part, warm, rate)
                row += [speed, script, f"{speed / script:.1f}x"]
            assert not agent.metric("dropped_total"), agent.get("/metrics")
            rows.append(row)
    columns = ["Format", "Agent at 2,000/s", "Script", "Ratio", "Agent in a flood", "Script", "Ratio"]
    return f"""{table(columns, rows)}

Messages per CPU-second, from {DEVICES} devices through Mosquitto at QoS 1. Each message has eight readings;
a bare value has one. One agent has a source for every format, each with `format = "auto"` and the default
anomaly model. The script is paho with a running z-score and the shortest parser for that one payload; it
reads no times and survives no bad message. Each figure is one round of under a second, so expect noise."""


if __name__ == "__main__":
    peers.readings = PAYLOADS[sys.argv[4]].parse
    peers.serve(peers.script())
