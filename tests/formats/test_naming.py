"""Which device, signal and time a message is taken for."""

import json
from datetime import datetime

import pytest

from support.decoding import BERLIN, NOW, START, Decoding
from tuyere.block import BAD, code_of
from tuyere.delivery import Delivery, DeviceRecord
from tuyere.formats import last_values

SET_BACK = 1_792_890_000.0  # 2026-10-25 03:00 in Berlin, which becomes 02:00


@pytest.mark.parametrize(
    ("pattern", "topic", "device"),
    [
        ("plant/+/state", "plant/pump/state", "pump"),
        ("plant/+/x/+", "plant/a/x/b", "a/b"),
        ("plant/#", "plant/hall/pump", "hall/pump"),
        ("plant/#", "plant", "plant"),
        ("plant/pump", "plant/pump", "plant/pump"),
    ],
)
def test_the_device_is_what_the_wildcards_match(pattern, topic, device):
    assert Decoding(["t"], "other/+", pattern).send(topic, '{"t": 1, "id": 5}') == [(device, NOW, {"t": 1})]


@pytest.mark.parametrize("line", ['{"id": 7, "t": 1}', "device:7,t:1", "node=7 t=1", "device,t\n7,1"])
def test_a_line_may_name_its_device(line):
    assert Decoding(["t"], device="bench").send("", line) == [("7", NOW, {"t": 1})]


def test_a_line_that_does_not_is_of_the_configured_device_or_the_source():
    assert Decoding(["t"], device="bench").send("", "t:1")[0][0] == "bench"
    assert Decoding(["t"]).send("", "t:1")[0][0] == "port"
    assert Decoding(["t"], device_field="").send("", "id:4,t:1")[0][0] == "port"


def test_devices_that_share_a_topic_are_told_apart():
    assert Decoding(["t"], "all").send("all", '{"device": "a", "t": 1}')[0][0] == "a"
    chosen = Decoding(["t"], "in/+", device_field="meta/serial", time_field="meta/at")
    assert chosen.send("in/x", '{"meta": {"serial": 9, "at": 1773130500}, "t": 1}') == [
        ("9", START, {"t": 1})
    ]


@pytest.mark.parametrize(
    ("pattern", "device"), [("plant/+/+", "pump"), ("plant/#", "pump"), ("plant/pump/+", "plant/pump")]
)
def test_a_bare_value_is_named_by_the_last_level(pattern, device):
    decoding = Decoding(["temp", "mode", "running"], pattern, text=["mode"])
    assert decoding.send("plant/pump/temp", "21.5") == [(device, NOW, {"temp": 21.5})]
    assert decoding.values("plant/pump/running", "ON", "false") == [{"running": 1}, {"running": 0}]
    assert decoding.values("plant/pump/mode", "AUTO", '"AUTO"', "Hand, local") == [
        {"mode": code_of(text)} for text in ("AUTO", "AUTO", "Hand, local")
    ]
    assert decoding.values("plant/pump/temp", "Bad Input") == [{"temp": BAD}]


def test_a_layout_says_which_levels_name_what():
    decoding = Decoding(["temp", "temp/raw"], "site/#", layout="site/{signal}/+/{device}")
    rows = decoding.send("site/temp/x/hall/pump", "3", '{"value": 4, "raw": 40, "ts": 1773130500}')
    assert rows == [("hall/pump", NOW, {"temp": 3}), ("hall/pump", START, {"temp": 4, "temp/raw": 40})]
    assert decoding.send("site/temp", "3") == []
    assert decoding.drops == {"not-in-layout": 1}


@pytest.mark.parametrize("layout", ["plant/#", "a/{sensor}", "a/x{device}", "a/b"])
def test_a_wrong_layout_is_refused(layout):
    with pytest.raises(ValueError, match="layout"):
        Decoding(["t"], "#", layout=layout)


def test_gather_makes_many_devices_the_signals_of_one():
    decoding = Decoding(["fan/amps", "pump/amps"], "plant/+/state", gather="line")
    for _ in range(3):
        assert decoding.send("plant/fan/state", '{"amps": 1}') == [("line", NOW, {"fan/amps": 1})]
        assert decoding.send("plant/pump/state", "amps:2") == [("line", NOW, {"pump/amps": 2})]
    polled = decoding.decoder.decode(Delivery(records=[DeviceRecord("fan", START, {"amps": None})]), NOW)
    assert decoding.rows(polled) == [("line", START, {"fan/amps": BAD})]


@pytest.mark.parametrize(
    "stamp",
    [
        START, int(START) * 10**3, int(START) * 10**6, int(START) * 10**9, "1773130500",
        "2026-03-10T08:15:00Z", "2026-03-10 09:15:00", "2026-03-10T03:15:00.000000001-0500",
    ],
)  # fmt: skip
@pytest.mark.parametrize("field", ["time", "timestamp", "ts"])
def test_a_reading_is_dated_by_its_own_time(field, stamp):
    assert Decoding(["t"]).send("", json.dumps({field: stamp, "t": 1})) == [("port", START, {"t": 1})]


@pytest.mark.parametrize("stamp", ["noon", "10/03/2026 08:15", "2026-03-10", -1, 5e9, 1e300, True, "nan", ""])
def test_a_reading_with_an_unreadable_or_absurd_time_is_dated_by_arrival(stamp, caplog):
    decoding = Decoding(["t"])
    for _ in range(3):
        rows = decoding.send("", *(json.dumps({"time": it, "t": 1}) for it in (START, stamp)))
        assert rows == [("port", START, {"t": 1}), ("port", NOW, {"t": 1})]
    assert decoding.drops == {"bad-time": 3}
    assert caplog.text.count("arrival dates") == 1


@pytest.mark.parametrize(
    "payload",
    [
        "time,t\nnoon,1", "time:noon,t:1", "m t=1 -5", '[{"n": "t", "v": 1, "t": 9e9}]',
        '{"values": [{"id": "t", "v": 1, "t": -1}]}', '{"deviceInfo": {}, "time": "x", "object": {"t": 1}}',
    ],
)  # fmt: skip
def test_no_format_loses_a_reading_to_its_time(payload):
    decoding = Decoding(["t"])
    assert [row[1:] for row in decoding.send("", payload)] == [(NOW, {"t": 1})]
    assert decoding.drops == {"bad-time": 1}


def test_a_block_says_which_rows_arrival_dated():
    payloads = [b'{"t": 1}', b'{"t": 1, "time": 1773130500}']
    block = Decoding(["t"]).decoder.decode(Delivery([b""] * 2, payloads), NOW)
    assert (block.undated, block.undated_rows.tolist()) == (False, [True, False])


def local(time, device):
    stamp = datetime.fromtimestamp(time, BERLIN).replace(tzinfo=None).isoformat()
    return json.dumps({"time": stamp, "device": device, "t": 1})


@pytest.mark.parametrize("start", [-7200, -1800, 1500])
@pytest.mark.parametrize("delay", [None, 600, 3600, 86_400])
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_local_times_across_the_repeated_hour_follow_each_devices_order(start, delay, size):
    """Live, or as a backlog that arrives so long after its last row."""
    sent = [(device, SET_BACK - 3600 + at) for at in range(start, 7500, 60) for device in "ab"]
    decoding, rows = Decoding(["t"]), []
    for at in range(0, len(sent), size):
        part = sent[at : at + size]
        now = part[-1][1] + 1 if delay is None else sent[-1][1] + delay
        rows += decoding.send("", *(local(time, device) for device, time in part), now=now)
    assert [row[:2] for row in rows] == sent


def test_a_backlog_that_arrives_in_the_second_pass_may_be_of_the_first():
    times = [SET_BACK + at for at in range(-7200, 1200, 60)]
    decoding = Decoding(["t"])
    rows = [row for time in times for row in decoding.send("", local(time, "a"), now=SET_BACK + 1200)]
    assert [row[1] for row in rows] == times
    assert decoding.decoder._fast_path


def test_local_time_in_the_repeated_hour_is_the_one_near_arrival():
    first = 1_792_888_200.0  # 2026-10-25 02:30 in Berlin, for the first time
    for time in (first, first + 3600):
        assert Decoding(["t"]).send("", '{"time": "2026-10-25T02:30:00", "t": 1}', now=time + 1)[0][1] == time


def test_an_input_is_never_taken_for_the_time_or_the_device():
    assert Decoding(["ts", "id"]).send("", "ts:80,id:3") == [("port", NOW, {"ts": 80, "id": 3})]


def test_rows_that_arrive_together_have_rising_times():
    decoder = Decoding(["t"]).decoder
    times = [it for _ in range(4) for it in decoder.decode(Delivery([b""] * 3, [b'{"t":1}'] * 3), NOW).time]
    assert times == sorted(set(times))
    assert times[-1] < NOW + 1e-4
    assert decoder.decode(Delivery([b""], [b'{"t":1}']), NOW - 3600).time == [NOW - 3600]


def test_a_retained_message_that_is_undated_or_old_is_only_a_last_known_state():
    decoding = Decoding(["t"], "+", unchanged_for=60)
    dated = [json.dumps({"t": t, "time": time}) for t, time in [(2, START), (3, START - 3600)]]
    assert decoding.send("a", '{"t": true}', *dated, retained=True) == [("a", START, {"t": 2})]
    assert decoding.retained() == [("a", NOW, {"t": 1}), ("a", START - 3600, {"t": 3})]
    assert decoding.retained() == decoding.tick(NOW + 5) == []
    assert decoding.drops == {"retained": 2}


def test_a_retained_message_does_not_prolong_a_hold():
    decoding = Decoding(["t"], "+", unchanged_for=60)
    decoding.send("a", '{"t": 1}')
    decoding.send("a", json.dumps({"other": 1, "time": NOW}), now=NOW + 50, retained=True)
    assert decoding.tick(NOW + 70) == []


def test_changes_that_find_no_room_to_be_held_are_still_given(monkeypatch):
    monkeypatch.setattr(last_values, "MAX_HELD", 1)
    decoding = Decoding(["a", "b"], "+", unchanged_for=60)
    decoding.send("x", '{"a": 1}')
    assert decoding.values("x", '{"a": 2, "b": 3}') == [{"a": 2, "b": 3}]
    assert decoding.values("y", '{"a": 4}') == [{"a": 4}]
    assert decoding.tick(NOW + 5) == [("x", NOW + 5, {"a": 2})]


@pytest.mark.parametrize("other", ["new", "bad\n", "x" * 300])
def test_a_refused_device_loses_no_change_of_another_in_its_message(other):
    decoding = Decoding(["a"], unchanged_for=60)
    decoding.context.devices.limit = 1
    decoding.send("", '{"device": "x", "a": 1}')
    assert decoding.values("", json.dumps([{"device": it, "a": 2} for it in (other, "x")])) == [{"a": 2}]


def test_a_sender_of_changes_is_repeated_for_as_long_as_the_settings_say():
    decoding = Decoding(["a", "b"], "+/+", unchanged_for=60)
    decoding.send("pump/a", "1")
    assert decoding.values("pump/b", "2") == [{"a": 1, "b": 2}]
    assert decoding.tick(NOW + 0.5) == []
    assert decoding.tick(NOW + 59) == [("pump", NOW + 59, {"a": 1, "b": 2})]
    assert decoding.tick(NOW + 61) == []
    assert decoding.values("pump/b", "3", now=NOW + 62) == [{"b": 3}]


@pytest.mark.parametrize("error", [-3600, -30, 30, 3600])
def test_changes_and_repeats_stay_in_order_when_the_senders_clock_is_wrong(error):
    decoding, times = Decoding(["a"], "+", unchanged_for=60), []
    for second in range(0, 20, 5):
        change = json.dumps({"a": second, "time": NOW + second + error})
        rows = decoding.send("pump", change, now=NOW + second) + decoding.tick(NOW + second + 2)
        times += [time for _, time, _ in rows]
    assert len(times) == 8
    assert times == sorted(set(times))
