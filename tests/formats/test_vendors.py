"""What real senders do beyond their usual message."""

import json

import pytest

from support.decoding import NOW, SAMPLES, START, Decoding


def probes(*ids):
    """As Tasmota numbers them. Each reads its own id."""
    names = [f"DS18B20-{n}" for n in range(1, len(ids) + 1)] if len(ids) > 1 else ["DS18B20"]
    readings = {name: {"Id": f"{it:012}", "Temperature": it} for name, it in zip(names, ids, strict=True)}
    return json.dumps({"Time": "1970-01-01T00:05:00", **readings, "ENERGY": {"Power": 5}})


@pytest.mark.parametrize("topic", ["tele/tank/SENSOR", "site/tele/tank/SENSOR", "tank/tele/SENSOR"])
def test_a_probe_keeps_its_name_when_another_drops_out_and_arrival_dates_it(topic):
    name = {it: f"DS18B20-{it:012}/Temperature" for it in (10, 20, 30)}
    decoding = Decoding([*name.values(), "DS18B20-1/Temperature", "ENERGY/Power"], "#")
    for ids in [(10, 20, 30)] * 3 + [(20, 30), (30,), (10, 20, 30)]:
        [(_, time, values)] = decoding.send(topic, probes(*ids))
        assert (time, values) == (NOW, {name[it]: it for it in ids} | {"ENERGY/Power": 5})


def test_a_probes_number_names_nothing_and_its_id_is_offered_instead():
    decoding = Decoding(["DS18B20-1/Temperature", "ENERGY/Power"], "#")
    for _ in range(4):
        assert decoding.values("tele/tank/SENSOR", probes(20, 30)) == [{"ENERGY/Power": 5}]
    assert "DS18B20-000000000020/Temperature" in decoding.decoder.names_seen()[0]


def test_tasmotas_own_time_can_be_asked_for():
    decoding = Decoding(["ENERGY/Power"], "#", time_field="Time")
    assert decoding.send("tele/a/SENSOR", (SAMPLES / "tasmota_sensor.json").read_text())[0][1] == START


def test_a_meter_keeps_its_name_when_the_list_lacks_another():
    decoding = Decoding(["meters/id:1/kw", "meters/id:2/kw", "meters/0/kw", "meters/1/kw"], "+")
    for ids in [(1, 2), (1, 2), (2,), (2, 1)]:
        payload = json.dumps({"meters": [{"id": it, "kw": 10 * it} for it in ids]})
        assert decoding.values("hall", payload) == [{f"meters/id:{it}/kw": 10 * it for it in ids}]
    for item in ({"kw": 3}, {"id": 1, "kw": 3}):  # nothing tells them apart
        payload = json.dumps({"meters": [item, item]})
        assert decoding.values("hall", payload) == [{"meters/0/kw": 3, "meters/1/kw": 3}]


@pytest.mark.parametrize(
    ("file", "application", "device", "field"),
    [
        ("tts_uplink.json", "dairy", "cold-room-3", "end_device_ids/device_id"),
        ("chirpstack_v4_uplink.json", "soil", "row-12", "deviceInfo/deviceName"),
    ],
)
def test_lorawan_devices_of_one_name_in_two_applications_stay_apart(file, application, device, field):
    ours = (SAMPLES / file).read_text()
    both = ours, ours.replace(f'"{application}"', '"other"')
    decoding, plain = (Decoding(["battery", "moisture"], "#", device_field=it) for it in (None, field))
    for _ in range(4):
        assert [row[0] for row in decoding.send("up", *both)] == [device, f"other/{device}"]
        assert [row[0] for row in plain.send("up", *both)] == [device] * 2
    assert decoding.decoder._fast_path and plain.decoder._fast_path

    restarted = Decoding(["battery", "moisture"], "#")
    restarted.context.devices.index(f"other/{device}")  # as its checkpoint or its training does
    assert [row[0] for row in restarted.send("up", *both[::-1])] == [f"other/{device}", device]


def test_a_list_of_meters_is_a_device_for_each_but_a_list_of_numbered_samples_is_not():
    decoding = Decoding(["kw"], "plant/+")
    meters = [{"id": 1, "kw": 3}, {"id": 2, "kw": 90}]
    rows = decoding.send("plant/hall", json.dumps(meters), json.dumps(meters[1:]))
    assert [(device, values["kw"]) for device, _, values in rows] == [
        ("hall/1", 3),
        ("hall/2", 90),
        ("hall/2", 90),
    ]
    samples = [{"id": n, "time": START + n, "kw": 3} for n in range(3)]
    assert {row[0] for row in decoding.send("plant/pump", json.dumps(samples))} == {"pump"}


@pytest.mark.parametrize("first", [{"bver": 10, "bt": START}, {"bt": START}])
def test_senml_may_open_with_only_base_fields(first):
    pack = json.dumps([first, {"bn": "kiln:", "n": "temp", "v": 23.5}, {"n": "hum", "v": 40}])
    assert Decoding(["temp", "hum"]).send("", pack, pack) == [("kiln", START, {"temp": 23.5, "hum": 40})] * 2


def test_an_influx_measurement_may_hold_an_equals_sign():
    assert Decoding(["v"], format="influx").send("", "m=1,a=b v=2") == [("m=1,a=b", NOW, {"v": 2})]
    assert Decoding(["v"]).send("", "m=1,a=b v=2 1773130500000000000") == [("m=1,a=b", START, {"v": 2})]


def test_pairs_that_end_in_a_time_do_not_become_a_device_for_each_reading():
    assert Decoding(["temp", "hum"]).send("", "temp=70.5 hum=40 1773130500") == []


def test_a_known_meter_keeps_its_name_when_it_is_alone_in_the_first_list_after_a_start():
    decoding = Decoding(["kw"], "plant/+")
    decoding.context.devices.index("hall/2")
    assert decoding.send("plant/hall", '[{"id": 2, "kw": 90}]') == [("hall/2", NOW, {"kw": 90})]


def shelly(decoding, now=NOW, **params):
    body = {"src": "shelly-a", "params": {"ts": 1.5, "temperature:0": {"tC": 20}, **params}}
    return decoding.send("hall/events/rpc", json.dumps(body), now=now)


@pytest.fixture(params=["auto", "shelly"])
def decoding(request):
    return Decoding(["temperature:0/tC"], "+/events/rpc", "+/online", format=request.param)


def test_a_battery_shelly_stands_through_its_sleep_and_its_will(decoding):
    decoding.send("hall/online", "true")
    assert shelly(decoding, sys={"wakeup_period": 7200}) == [("shelly-a", NOW, {"temperature:0/tC": 20})]
    shelly(decoding, now=NOW + 1)
    decoding.send("hall/online", "false", now=NOW + 90)
    assert decoding.tick(NOW + 14_400)
    assert not decoding.tick(NOW + 15_000)


@pytest.mark.parametrize("retained", [False, True])
def test_a_quiet_shelly_stands_until_its_will_comes(decoding, retained):
    decoding.send("hall/online", "true", retained=True)
    shelly(decoding)
    assert decoding.tick(NOW + 86_400)
    decoding.send("hall/online", "false", now=NOW + 86_401, retained=retained)
    assert not decoding.tick(NOW + 86_402)
    assert not decoding.decoder.take_unread()


def test_online_is_still_a_signal_of_other_devices():
    assert Decoding(["online"], "p/+/+").send("p/fan/online", "false") == [("fan", NOW, {"online": 0})]
