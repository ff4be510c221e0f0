import time

import msgspec
import pytest

from support import wait_for
from support.modbus import Bus, polling, settings_of
from tuyere.formats import Context, MessageReader
from tuyere.formats.topics import NO_TOPIC

LEVEL = {"name": "level", "address": 0, "type": "uint16", "invalid": [65535]}


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({}, ["plc"]),
        ({"device": "kiln"}, ["kiln"]),
        ({"devices": {"one": 1, "two": 2}}, ["one", "two"]),
        ({"devices": {"one": 1, "two": 2}, "gather": "site"}, ["site"]),
        ({"tags": [LEVEL, {**LEVEL, "device": "tank", "unit": 2}]}, ["plc", "tank"]),
    ],
)
def test_the_devices_that_the_settings_promise_are_those_that_are_heard(table, expected):
    with Bus("tcp", {1: {0: 1}, 2: {0: 2}}) as bus:
        table = {"tags": [LEVEL], **bus.route, **table}
        with polling(**table) as polled:
            records = polled.first(2)
    settings = settings_of(**table)
    rows = MessageReader(settings, [], Context("plc")).finish(records, NO_TOPIC, time.time())
    assert settings.expected_devices("plc") == list(dict.fromkeys(row[0] for row in rows)) == expected


def test_a_device_whose_rows_would_all_be_dropped_for_its_name_is_refused():
    with pytest.raises(msgspec.ValidationError, match="printable"):
        settings_of(port="none", tags=[LEVEL], devices={"pump\t1": 1})


@pytest.mark.slow
def test_each_device_that_gives_no_reading_shows_why():
    units = {1: {0: 5, 1: 1}, 3: {0: 65535, 1: 1}, 4: {1: 1}, 5: {0: 5, 1: 65535}, 6: {0: 5, 1: 1}}
    devices = {"sound": 1, "dead": 2, "twin": 2, "bad": 3, "refusing": 4, "undated": 5, "slow": 6}
    tags = [LEVEL, {"name": "time", "address": 1, "type": "int16", "device": "undated"}]
    with Bus("tcp", units) as bus:
        bus.meddle = lambda request, reply: time.sleep(0.3 * (request[0] == 6)) or reply
        with polling(**bus.route, tags=tags, devices=devices, timeout=0.2, every=0.5) as polled:
            expected = [
                'dead: unit 2, holding 0 ("level"): no reply within 0.2 s',
                'twin: unit 2, holding 0 ("level"): no reply within 0.2 s',
                'bad: unit 3, holding 0: no valid reading in "level"',
                'refusing: unit 4, holding 0 ("level"): exception 2 (illegal address)',
                'undated: unit 5, holding 0 to 1: no valid reading in "time"',
                'slow: unit 6, holding 0 ("level"): no reply within 0.2 s',
            ]
            wait_for(lambda: polled.inlet.faults == expected)
            bus.meddle = lambda request, reply: reply
            units.update({unit: {0: 5, 1: 1} for unit in devices.values()})
            wait_for(lambda: not polled.inlet.faults)
