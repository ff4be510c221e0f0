import sys
import time

import pytest

from support import wait_for
from support.modbus import Bus, polling, with_crc

pytestmark = pytest.mark.slow

RTU = ["rtu+tcp"] + (["serial"] if sys.platform != "win32" else [])


def tags(**addresses):
    return [{"name": name, "address": address, "type": "uint16"} for name, address in addresses.items()]


@pytest.mark.parametrize("transport", ["tcp", *RTU])
@pytest.mark.parametrize("delay", [0.3, 0.5, 1.1])  # the last outlasts any draining of the line
def test_a_late_reply_never_answers_the_next_question(transport, delay):
    delays = [delay]

    def hold_back_once(request, reply):
        if request[2:] == (0, 1) and delays:
            time.sleep(delays.pop())
        return reply

    with Bus(transport, {1: {0: 111, 1: 111, 50: 999, 51: 999}}) as bus:
        bus.meddle = hold_back_once
        with polling(**bus.route, tags=tags(first=0, second=50), timeout=0.2) as polled:
            assert polled.first()[0].fields["first"] is None
            for _ in range(3):
                polled.next(lambda fields: fields == {"first": 111, "second": 999})
    assert {record.fields["first"] for record in polled.records} == {None, 111}
    assert {record.fields["second"] for record in polled.records} <= {None, 999}


def test_the_refusals_that_a_stalled_unit_owes_do_not_shift_its_replies():
    delays = [1.0]

    def slowly(request, reply):
        time.sleep(delays.pop() if delays else 0.05)
        return reply

    with Bus(RTU[-1], {1: {0: 111, 50: 999}}) as bus:
        bus.meddle = slowly
        with polling(**bus.route, tags=tags(first=0, second=50), timeout=0.2) as polled:
            for _ in range(3):
                polled.next(lambda fields: fields == {"first": 111, "second": 999})
    assert {record.fields["first"] for record in polled.records} == {None, 111}
    assert {record.fields["second"] for record in polled.records} == {None, 999}


@pytest.mark.parametrize("transport", ["tcp", *RTU])
def test_a_dead_unit_and_a_bad_address_cost_only_their_own_tags(transport, caplog):
    units = {1: {0: 10, 1: 11, 2: 12}, 3: {0: 30, 2: 32}}
    devices, every, timeout = {"one": 1, "two": 2, "three": 3}, 0.1, 1.0
    with (
        Bus(transport, units) as bus,
        polling(
            **bus.route, tags=tags(a=0, b=1, c=2), devices=devices, every=every, timeout=timeout
        ) as polled,
    ):
        records = polled.first(3 * 16)
        arrivals = polled.arrivals[:16]
        units[2], units[3][1] = {0: 20, 1: 21, 2: 22}, 31
        polled.next(lambda fields: fields == {"a": 20, "b": 21, "c": 22})
        polled.next(lambda fields: fields == {"a": 30, "b": 31, "c": 32})
    assert [record.fields for record in records] == 16 * [
        {"a": 10, "b": 11, "c": 12},
        {"a": None, "b": None, "c": None},
        {"a": 30, "b": None, "c": 32},
    ]
    assert arrivals[-1] - arrivals[0] < 15 * every + timeout  # not even one more timeout was waited out
    assert [line for line in caplog.messages if "again" not in line] == [
        'source plc: unit 2, holding 0 to 2 ("a", "b", "c"): no reply within 1 s',
        'source plc: unit 3, holding 1 ("b"): exception 2 (illegal address)',
    ]
    assert polled.inlet.problem is None


def test_an_address_that_is_met_with_silence_is_found_and_left_alone():
    with Bus("tcp", {1: dict.fromkeys(range(9), 7)}) as bus:
        bus.meddle = lambda request, reply: b"" if request[2] == 0 else reply
        with polling(**bus.route, tags=tags(mute=0, b=1, c=2), timeout=0.1) as polled:
            for _ in range(5):
                polled.next(lambda fields: fields == {"mute": None, "b": 7, "c": 7})


@pytest.mark.parametrize("transport", RTU)
def test_noise_and_another_units_reply_are_passed_over_and_a_damaged_reply_is_bad(transport):
    stray = with_crc(bytes([2, 3, 2, 0, 99]))
    with Bus(transport, {1: {0: 5, 1: 5}}) as bus:
        bus.meddle = lambda request, reply: b"\x00" + stray + reply
        with polling(**bus.route, tags=tags(a=0), timeout=0.2) as polled:
            polled.next(lambda fields: fields["a"] == 5)
            bus.meddle = lambda request, reply: reply[:4] + b"\x63" + reply[5:]
            polled.next(lambda fields: fields["a"] is None)
    assert {record.fields["a"] for record in polled.records} == {5, None}


def test_the_source_is_down_while_nothing_replies_and_recovers_by_itself():
    units = {1: {0: 5}}
    with Bus("tcp", units) as bus, polling(**bus.route, tags=tags(a=0), timeout=0.2) as polled:
        polled.next(lambda fields: fields["a"] == 5)
        units.clear()
        assert "no unit replies" in wait_for(lambda: polled.inlet.problem)
        units[1] = {0: 6}
        polled.next(lambda fields: fields["a"] == 6)
        wait_for(lambda: polled.inlet.problem is None)


def test_a_missing_port_is_named(tmp_path):
    with polling(port=str(tmp_path / "ttyUSB9"), tags=tags(a=0)) as polled:
        assert "ttyUSB9" in wait_for(lambda: polled.inlet.problem)


@pytest.mark.parametrize("transport", ["tcp", "rtu+tcp"])
def test_a_device_that_hangs_up_between_polls_is_read_at_every_poll(transport):
    with Bus(transport, {1: {0: 5, 1: 5}}) as bus:
        bus.hangs_up = True
        with polling(**bus.route, tags=tags(a=0), every=0.2) as polled:
            assert [record.fields for record in polled.first(3)] == [{"a": 5}] * 3
            assert (polled.inlet.problem, polled.inlet.connections) == (None, 1)


def test_a_slow_unit_comes_back_on_a_line_with_no_time_to_spare():
    units = {1: {0: 10}}
    with Bus("tcp", units) as bus:
        bus.meddle = lambda request, reply: time.sleep(0.07) or reply
        with polling(**bus.route, tags=tags(a=0), devices={"one": 1, "two": 2}, timeout=0.2) as polled:
            polled.next(lambda fields: fields["a"] is None)
            units[2] = {0: 20}
            polled.next(lambda fields: fields["a"] == 20)


def test_tags_share_a_request_again_once_a_starting_plc_stops_refusing_them():
    registers = {}
    with Bus("tcp", {1: registers}) as bus, polling(**bus.route, tags=tags(a=0, b=1, c=2)) as polled:
        polled.first()
        registers.update({0: 1, 1: 2, 2: 3})
        wait_for(lambda: bus.requests[-2:] == [(1, 3, 0, 3)] * 2)
