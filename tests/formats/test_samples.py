"""Each device's own payload gives its readings, whether or not the format is named."""

from collections import Counter

import pytest

from support.decoding import BERLIN, NOW, SAMPLES, START, Decoding
from tuyere.block import BAD, code_of
from tuyere.errors import PayloadError
from tuyere.formats import Context, FormatSettings, MessageReader
from tuyere.sources.lines import LineCutter

ENERGY = {
    "Total": 412.806, "Yesterday": 3.114, "Today": 1.207, "Period": 62, "Power": 742, "ApparentPower": 781,
    "ReactivePower": 244, "Factor": 0.95, "Voltage": 231, "Current": 3.381,
}  # fmt: skip
TASMOTA = {
    "DS18B20/Temperature": 63.4,
    **dict.fromkeys(["AM2301/Temperature", "AM2301/Humidity", "AM2301/DewPoint"], BAD),
    **{f"ENERGY/{name}": value for name, value in ENERGY.items()},
}
ZIGBEE = {
    "battery": 87, "contact": 0, "humidity": 48.21, "linkquality": 116, "pressure": BAD, "temperature": 19.64,
    "voltage": 2985,
}  # fmt: skip
SHELLY, POWER = "shellyplus1pm-0a1b2c3d4e5f", {"switch:0/apower": 318.6, "switch:0/current": 1.412}
TOTAL = {**POWER, "switch:0/aenergy/total": 20417.352}
MOTE, ROOF, TAG = "urn:dev:mac:0200000000000d0", "furnace,line=1,zone=roof", "Melt.Furnace1."
TTS = "v3/dairy@ttn/devices/cold-room-3/up"
CHIRPSTACK = "application/aaaaaaaa-bbbb-4ccc-8ddd-eeeeeeeeeeee/device/0200000000000c12/event/up"
TEXT = ("label", "note", f"{TAG}HeatId")

# File: format, topic, the rows it gives, and what is dropped.
CASES = {
    "tasmota_sensor.json": ("tasmota", "tele/kiln-plug/SENSOR", [("kiln-plug", NOW, TASMOTA)], {}),
    "zigbee2mqtt.json": ("zigbee2mqtt", "zigbee2mqtt/store/door", [("store/door", START + 2, ZIGBEE)], {}),
    "esphome_state.txt": (
        "esphome", "greenhouse/sensor/air_temperature/state",
        [("greenhouse", NOW, {"air_temperature": value}) for value in (21.7, BAD, BAD, -0.4)],
        {"no-valid-reading": 2},
    ),
    "shelly_gen2_notifystatus.jsonl": (
        "shelly", f"{SHELLY}/events/rpc",
        [(SHELLY, START + 0.25, POWER), (SHELLY, START + 60, TOTAL),
         (SHELLY, START + 71.5, {**TOTAL, "switch:0/output": 0})],
        {"no-inputs": 1},
    ),
    "tts_uplink.json": (
        "tts", TTS,
        [("cold-room-3", START + 3.413, {"battery": 3.05, "humidity": 81, "temperature": 4.25})], {},
    ),
    "chirpstack_v4_uplink.json": (
        "chirpstack", CHIRPSTACK,
        [("row-12", START + 4.53, {"moisture": 31.5, "soil/temperature": 7.8, "valve_open": 0})], {},
    ),
    "senml.json": (
        "senml", "motes/kiln-hall/senml",
        [(f"{MOTE}1", START - 10, {"temp": 23.5}),
         (f"{MOTE}1", START, {"temp": 23.75, "humidity": 41, "door": 1, "label": code_of("kiln hall")}),
         (f"{MOTE}2", START + 5, {"temp": 1012.5})], {},
    ),
    "influx_line_protocol.txt": (
        "influx", "telegraf/plant/furnace",
        [(ROOF, START, {"temp": 1184.5, "burners": 6, "door_open": 0}),
         ("furnace,line=1,zone=hearth left", START + 0.25,
          {"temp": 1102.5, "note": code_of("tap at 9, hold=2")}),
         ("gas meter,line=1", START + 1, {"total": 88123456789}),
         (ROOF, NOW, {"temp": 1185.25})], {},
    ),
    "kepware_iot_gateway.json": (
        "kepware", "iotgateway",
        [("iotgateway", START - 900, {f"{TAG}HeatId": code_of("H-20417")}),
         ("iotgateway", START + 0.12, {f"{TAG}BathTemp": 1538.5}),
         ("iotgateway", START + 1.12, {f"{TAG}BathTemp": 1539.25, f"{TAG}O2Flow": BAD}),
         ("iotgateway", START + 1.5, {f"{TAG}LanceDown": 1})], {},
    ),
    "rtl_433.jsonl": (
        "rtl_433", "rtl_433/shed/events",
        [("Nexus-TH/2/142", START + 5, {"battery_ok": 1, "temperature_C": 6.3, "humidity": 74}),
         ("Acurite-Tower/A/9031", START + 21, {"battery_ok": 0, "temperature_C": -2.1, "humidity": 88})],
        {"repeat": 1},
    ),
    "arduino_plotter.txt": (
        "pairs", "",
        [("port", NOW, {"temp": t, "hum": h})
         for t, h in [(22.81, 40.2), (22.88, 40.1), (BAD, 40.3), (-3.5, BAD)]],
        {},
    ),
    "arduino_csv.txt": (
        "csv", "",
        [("port", NOW, {"temp": t, "light": n})
         for t, n in [(22.81, 512), (22.88, 509), (BAD, 511), (23, 515)]],
        {"wrong-column-count": 1},
    ),
    "arduino_boot_noise.bin": (
        "pairs", "",
        [("port", NOW, {"temp": 22.81, "hum": 40.2}), ("port", NOW, {"temp": 22.94, "hum": 40.4})],
        {"unreadable": 9},
    ),
}  # fmt: skip


def messages(name):
    content = (SAMPLES / name).read_bytes()
    return [content] if name.endswith(".json") or "influx" in name else LineCutter(Counter()).cut(content)


def signals(rows):
    return sorted({name for _, _, values in rows for name in values})


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_a_sample_gives_its_readings(name, named):
    format, topic, rows, drops = CASES[name]
    decoding = Decoding(signals(rows), *["#"] * bool(topic), text=TEXT, format=format if named else "auto")
    assert decoding.send(topic, *messages(name)) == rows
    assert decoding.drops == drops


@pytest.mark.parametrize("name", CASES)
def test_nothing_else_in_a_sample_is_offered_as_a_field(name):
    _, topic, rows, _ = CASES[name]
    reader, found = MessageReader(FormatSettings(), [], Context("port", ["#"] * bool(topic), zone=BERLIN)), []
    for payload in messages(name):
        try:  # noqa: SIM105
            found += reader.read(topic.encode(), payload, NOW)
        except PayloadError:
            pass
    assert [name for name in signals(found) if name != "millis"] == signals(rows)


@pytest.mark.parametrize(
    ("name", "topic", "link"),
    [("tts_uplink.json", TTS, [-82, 8.25, 1841]), ("chirpstack_v4_uplink.json", CHIRPSTACK, [-97, 4.2, 207])],
)
def test_link_health_is_that_of_the_best_gateway(name, topic, link):
    [values] = Decoding(["link/rssi", "link/snr", "link/frame"], "#").values(topic, *messages(name))
    assert list(values.values()) == link


def test_an_uplink_without_a_formatter_says_so(caplog):
    decoding = Decoding(["battery"], "#")
    raw = messages("tts_uplink.json")[0].replace(b"decoded_payload", b"other")
    assert decoding.send(TTS, raw, raw) == []
    assert decoding.drops == {"no-payload-formatter": 2}
    assert caplog.text.count("payload formatter") == 1


@pytest.mark.parametrize(
    "topic",
    ["zigbee2mqtt/bridge/state", "zigbee2mqtt/door/set", "zigbee2mqtt/a/b/availability", "tele/plug/LWT"],
)
def test_commands_and_housekeeping_are_not_readings(topic):
    decoding = Decoding(["temperature"], "#")
    assert decoding.send(topic, '{"temperature": 20}') == []
    assert decoding.drops == {"not-readings": 1}


def test_shelly_readings_stand_for_five_minutes_of_silence():
    decoding = Decoding(POWER, "+/events/rpc")
    decoding.send(f"{SHELLY}/events/rpc", messages("shelly_gen2_notifystatus.jsonl")[0], now=START + 0.25)
    assert decoding.tick(START + 200) == [(SHELLY, START + 200, POWER)]
    assert decoding.tick(START + 301) == []


def test_a_shelly_that_reports_only_other_fields_is_still_alive():
    decoding, lines = Decoding(POWER, "+/events/rpc"), messages("shelly_gen2_notifystatus.jsonl")
    decoding.send(f"{SHELLY}/events/rpc", lines[0], now=START)
    decoding.send(f"{SHELLY}/events/rpc", lines[1], now=START + 250)
    assert [values for _, _, values in decoding.tick(START + 500)] == [POWER]


@pytest.mark.parametrize("name", [name for name in CASES if name.endswith(".json")])
def test_a_sample_reads_the_same_once_its_shape_is_known(name):
    _, topic, rows, _ = CASES[name]
    decoding = Decoding(signals(rows), "#", text=TEXT)
    for _ in range(4):
        assert decoding.send(topic, *messages(name)) == rows


def test_senml_times_may_count_from_now():
    rows = Decoding(["t"], "m/+").send("m/a", '[{"n":"t","v":1,"t":-5},{"n":"t","v":2}]')
    assert rows == [("a", NOW - 5, {"t": 1}), ("a", NOW, {"t": 2})]


@pytest.mark.parametrize("unit", ["bu", "u"])
def test_senml_readings_without_names_are_told_apart_by_their_units(unit):
    pack = f'[{{"bn": "truck", "{unit}": "%RH", "v": 41}}, {{"u": "lat", "v": 52.5}}]'
    assert Decoding(["value", "lat"]).values("", pack) == [{"value": 41, "lat": 52.5}]
