import asyncio
import threading

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from support import HOST, free_port, listening, wait_for
from support.modbus import Bus, polling, settings_of
from tuyere.modbus.values import LAYOUTS
from tuyere.sources.modbus.poller import grouped, roll_call
from tuyere.sources.modbus.settings import Tag


def tag(name, address, type="uint16", **more):
    return {"name": name, "address": address, "type": type, **more}


@pytest.fixture
def stock_server():
    """pymodbus's own server, so that we are not only talking to ourselves."""
    port, loop = free_port(), asyncio.new_event_loop()
    coils = [SimData(0, values=[at in (0, 9) for at in range(16)], datatype=DataType.BITS)]
    inputs = [SimData(0, values=[at == 3 for at in range(16)], datatype=DataType.BITS)]
    holding = [
        SimData(0, values=1450.5, datatype=DataType.FLOAT32),
        SimData(2, values=-88_000_000, datatype=DataType.INT32),
        SimData(4, values=0.1, datatype=DataType.FLOAT64),
        SimData(8, values="H-2041", datatype=DataType.STRING),
    ]
    device = SimDevice(7, (coils, inputs, holding, [SimData(0, values=-123, datatype=DataType.INT16)]))

    async def start():
        server = ModbusTcpServer(device, address=(HOST, port))
        await server.serve_forever(background=True)
        return server

    server = loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    wait_for(lambda: listening(port))
    yield f"tcp://{HOST}:{port}"
    asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_all_four_tables_of_a_stock_server_are_read(stock_server):
    tags = [
        tag("heat", 0, "float32"),
        tag("total", 2, "int32"),
        tag("share", 4, "float64"),
        tag("batch", 8, "text", registers=3),
        tag("cold", 0, "int16", table="input", scale=0.1),
        *({"name": f"coil{at}", "address": at, "table": "coil"} for at in (0, 1, 9)),
        {"name": "door", "address": 3, "table": "discrete"},
    ]
    with polling(url=stock_server, unit=7, tags=tags, gap=10) as polled:
        [record] = polled.first()
    assert record.fields == {
        "heat": 1450.5, "total": -88_000_000, "share": 0.1, "cold": -12.3, "batch": "H-2041",
        "coil0": 1, "coil1": 0, "coil9": 1, "door": 1,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("how", "travelled", "value"),
    [
        ({"type": "float32", "order": "ABCD"}, "44b55000", 1450.5),
        ({"type": "float32", "order": "CDAB"}, "500044b5", 1450.5),
        ({"type": "float32", "order": "BADC"}, "b5440050", 1450.5),
        ({"type": "float32", "order": "DCBA"}, "0050b544", 1450.5),
        ({"type": "uint64", "order": "CDAB"}, "0708050603040102", 0x0102030405060708),
        ({"type": "float32"}, "3f25e354", 0.648),
        ({"type": "float32"}, "7fc00000", None),
        ({"type": "int16", "scale": 0.1, "offset": -40.0}, "0003", -39.7),
        ({"type": "int16", "scale": 0.1, "invalid": [-32768]}, "8000", None),
        ({"type": "int16", "invalid": [0x8000]}, "8000", None),
        ({"type": "uint16", "invalid": [-1]}, "ffff", None),
        ({"type": "float32", "invalid": [3.4028234663852886e38]}, "7f7fffff", None),
        ({"type": "text", "registers": 3, "order": "CDAB"}, b"H-17\0x".hex(), "H-17"),
        ({"type": "text", "registers": 3, "order": "BADC"}, b"-H71  ".hex(), "H-17"),
        ({"type": "text", "registers": 1}, "0000", None),
        ({"bit": 15}, "8000", 1),
        ({"bit": 14}, "8000", 0),
    ],
)
def test_registers_become_the_number_that_the_device_meant(how, travelled, value):
    assert Tag(name="t", address=5, **how).value(b"??" + bytes.fromhex(travelled), 4) == value


@given(
    st.lists(st.tuples(st.integers(1, 2), st.integers(0, 400), st.sampled_from([*LAYOUTS])), min_size=1),
    st.integers(0, 200),
)
def test_each_tag_is_read_whole_by_one_request_within_the_limit(places, gap):
    tags = [Tag(name=f"t{i}", unit=unit, address=at, type=type) for i, (unit, at, type) in enumerate(places)]
    groups = grouped(tags, gap)
    assert sorted(tag.name for group in groups for tag in group.tags) == sorted(tag.name for tag in tags)
    for group in groups:
        unit, _, address, length = group.request
        assert length <= 125
        assert all(t.unit == unit and address <= t.address and t.end <= address + length for t in group.tags)
        call = roll_call(group.request, [group.request for group in groups])
        assert all(call.length != other.request.length for other in groups if other.request.unit == unit)


def test_neighbours_share_requests_and_only_reads_are_sent():
    tags = [tag(f"t{at}", at, "uint32") for at in range(0, 300, 2)]
    with Bus("tcp", {1: dict.fromkeys(range(300), 1)}) as bus, polling(**bus.route, tags=tags) as polled:
        assert set(polled.first()[0].fields.values()) == {65_537}
    assert set(bus.requests) == {(1, 3, 0, 124), (1, 3, 124, 124), (1, 3, 248, 52)}


def test_devices_share_a_map_and_may_have_tags_of_their_own():
    tags = [tag("load", 0), tag("fan", 1, device="east"), tag("outside", 0, unit=9)]
    units = {1: {0: 10}, 2: {0: 20, 1: 21}, 9: {0: 90}}
    with Bus("tcp", units) as bus, polling(**bus.route, tags=tags, devices={"west": 1, "east": 2}) as polled:
        assert polled.first(2) == [
            ("west", None, {"load": 10, "outside": 90}),
            ("east", None, {"load": 20, "fan": 21, "outside": 90}),
        ]


def test_a_time_tag_dates_the_reading_and_a_time_that_stands_still_gives_none():
    registers = {0: 5, 10: 0x695A, 11: 0xFF00}
    tags = [tag("load", 0), tag("time", 10, "uint32", invalid=[0])]
    with Bus("tcp", {1: registers}) as bus, polling(**bus.route, tags=tags) as polled:
        wait_for(lambda: len(bus.requests) > 6)
        registers.update({0: 6, 11: 0xFF01})
        polled.first(2)
    assert polled.records == [(None, 1_767_571_200, {"load": 5}), (None, 1_767_571_201, {"load": 6})]


@pytest.mark.parametrize("clock", [100, 0], ids=["stopped", "unreadable"])
def test_readings_that_change_are_delivered_though_the_time_has_failed(clock, monkeypatch):
    monkeypatch.setattr("tuyere.sources.modbus.poller.STOPPED", 0.05)
    registers = {0: 5, 1: 100}
    tags = [tag("load", 0), tag("time", 1, invalid=[0])]
    with Bus("tcp", {1: registers}) as bus, polling(**bus.route, tags=tags) as polled:
        polled.first()
        registers.update({0: 99, 1: clock})
        polled.first(2)
        asked = len(bus.requests)
        wait_for(lambda: len(bus.requests) > asked + 2)
    assert polled.records == [(None, 100, {"load": 5}), (None, 100, {"load": 99})]


def test_a_time_that_never_could_be_read_leaves_the_dating_to_arrival():
    tags = [tag("load", 0), tag("time", 1)]
    with Bus("tcp", {1: {0: 5}}) as bus, polling(**bus.route, tags=tags) as polled:
        assert polled.first(2) == [(None, None, {"load": 5})] * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"url": "plc.example:502"}, "tcp://HOST:PORT"),
        ({"port": "/dev/ttyUSB0"}, "either url"),
        ({"tags": [{"name": "t", "address": 0}]}, "needs a type"),
        ({"tags": [tag("t", 400_001)]}, "holding address 0"),
        ({"tags": [tag("t", 0, "float32", bit=1)]}, "no bit 1"),
        ({"tags": [tag("t", 0, table="coil")]}, "single bit"),
        ({"tags": [tag("t", 0, "text")]}, "its registers"),
        ({"tags": [tag("t", 0, "int16", scale=0.1, invalid=[-3276.8])]}, "before scaling"),
        ({"tags": [tag("t", 0, scale=0)]}, "scale"),
        ({"tags": [tag("t", 0), tag("t", 1)]}, '"t" twice'),
        ({"tags": [tag("t", 0, device="b")], "devices": {"a": 1}}, "not among the devices"),
        ({"tags": [tag("t", 0, write=1)]}, "unknown field `write`"),
        ({"url": "rtu+tcp://plc.example", "unit": 0}, "broadcast"),
        ({"every": 0}, "every"),
    ],
)
def test_a_faulty_map_is_refused_with_its_cause(change, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        settings_of(**{"url": "tcp://plc.example", "tags": [tag("t", 0)], **change})
