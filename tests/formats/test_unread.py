"""A decoder says whose messages it could not read, and which names it has seen."""

import json

import pytest

from support.decoding import NOW, SAMPLES, Decoding
from tuyere.delivery import Delivery, DeviceRecord

UPLINK = (SAMPLES / "tts_uplink.json").read_text().replace("decoded_payload", "other")


@pytest.mark.parametrize(
    ("filter", "topic", "payload", "device", "reason", "signals", "advice"),
    [
        ("p/+", "p/oven", '{"temp": 7', "oven", "malformed", {"temp"}, '{"temp": 7'),
        ("p/+", "p/oven", '{"motor": {"amps": [1', "oven", "malformed", {"motor/amps/0"}, "cut short"),
        ("p/+", "p/oven", '{"tempo": \x1b[2J', "oven", "malformed", set(), r"\x1b"),
        ("p/+", "p/oven", '{"temp": null, "x": 1}', "oven", "no-valid-reading", {"temp"}, "temp: null"),
        ("p/+", "p/oven", '{"temp": "1,200"}', "oven", "no-valid-reading", {"temp"}, '"1,200"'),
        ("p/+/+", "p/oven/temp", b"\xff\x00\x01", "oven", "unreadable", {"temp"}, "format"),
        ("p/+/+", "p/oven/temp", "", "oven", "empty", {"temp"}, "empty"),
        ("p", "p", '{"device": "oven", "temp": ', "oven", "malformed", {"temp"}, "damaged"),
        ("p/+", "p/oven", "temp,hum\n1,2,3", "oven", "wrong-column-count", {"temp"}, "header"),
        ("p/+", "p/oven", 'DATA {"temp": 1}', "oven", "unreadable", {"temp"}, "DATA"),
        (None, "", "1,2,3", "port", "no-header", set(), "columns ="),
        ("#", "v3/a/devices/b/up", UPLINK, "cold-room-3", "no-payload-formatter", set(), "formatter"),
        ("#", "spBv1.0/g/DDATA/n/d", b"\xff", "g/n/d", "malformed", set(), "damaged"),
    ],
    ids=lambda it: str(it)[:16],
)
def test_an_unread_message_is_told_of_once(filter, topic, payload, device, reason, signals, advice):
    decoding = Decoding(["temp", "motor/amps/0"], *[filter] * bool(filter))
    assert decoding.send(topic, payload, payload) == []
    [(name, unread)] = decoding.decoder.take_unread().items()
    assert (name, unread.messages, unread.reason, unread.signals) == (device, 2, reason, signals)
    assert advice in unread.advice and unread.advice.isprintable() and len(unread.advice) < 200
    assert decoding.decoder.take_unread() == {}


def test_chatter_and_other_devices_readings_are_not_unread():
    decoding = Decoding(["temp"], "#")
    decoding.send("tele/plug/LWT", "Online")
    decoding.send("p/fan", '{"amps": 3}', "", '{"temp": 1}', '{"temp": null}')
    assert decoding.decoder.take_unread() == {}


def test_devices_that_find_no_room_are_unread_up_to_a_bound():
    decoding = Decoding(["temp"], "+")
    decoding.context.devices.limit = 1
    decoding.decoder.decode(Delivery([b"%d" % n for n in range(1500)], [b'{"temp": 1}'] * 1500), NOW)
    unread = decoding.decoder.take_unread()
    assert len(unread) == 1000
    assert (unread["1"].reason, unread["1"].signals) == ("too-many-devices", {"temp"})


def test_a_polled_device_with_only_bad_readings_is_unread():
    decoder = Decoding(["temp"]).decoder
    decoder.decode(Delivery(records=[DeviceRecord("plc", None, {"temp": None, "amps": 1})]), NOW)
    assert decoder.take_unread()["plc"].signals == {"temp"}
    assert decoder.names_seen() == ({"temp", "amps"}, {"plc"})


def test_names_are_seen_whether_wanted_or_not_and_asking_changes_nothing():
    decoding = Decoding(["temp"], "p/#")
    for _ in range(5):  # by now on the fast path
        decoding.send("p/oven", '{"temp": 1}')
    decoding.send("p/oven", '{"temp": 1, "motor": {"amps": 2}}')
    decoding.send("p/door/open", "ON")
    decoding.send("p/kiln", "temp,hum", *["1,2"] * 50)
    decoding.send("p/kiln", "1,2")
    drops = decoding.drops.copy()
    assert decoding.decoder.names_seen() == ({"temp", "motor/amps", "open", "hum"}, {"oven", "door", "kiln"})
    assert decoding.drops == drops
    assert decoding.context.devices.names == ["oven", "kiln"]


def test_names_are_seen_in_csv_whose_header_has_no_wanted_one():
    decoding = Decoding(["tmep"])
    decoding.send("", "temp,hum", "1,2")
    assert decoding.decoder.names_seen()[0] >= {"temp", "hum"}


def test_sparkplug_names_are_seen_long_after_their_birth(caplog):
    messages = json.loads((SAMPLES / "sparkplug.json").read_text())
    birth = next(it for name, it in messages.items() if "birth" in name.lower())
    decoding = Decoding(["misspelt"], "#")
    decoding.send("spBv1.0/g/NBIRTH/n", bytes.fromhex(birth))
    signals, devices = decoding.decoder.names_seen()
    for number in range(1000):
        decoding.send(f"other/{number}", "{")
    assert signals and devices == {"g/n"}
    assert decoding.decoder.names_seen() == (signals, devices)
    assert not caplog.text
