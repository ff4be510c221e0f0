import os
import subprocess
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import COMMAND, wait_for
from support.agent import Agent
from support.broker import Client
from support.models import START
from tuyere.sources.lines import MAX_LINE, LineCutter
from tuyere.times import format_time

pytestmark = pytest.mark.slow

tty = pytest.importorskip("tty", reason="this system has no pseudo-terminals")


class Wire:
    """A pseudo-terminal behind a link, as udev gives a USB port."""

    def __init__(self, link):
        self.link = link
        self.plug_in()

    def plug_in(self):
        ours, theirs = os.openpty()
        tty.setraw(theirs)
        self.link.unlink(missing_ok=True)
        self.link.symlink_to(os.ttyname(theirs))
        os.close(theirs)
        self.file = os.fdopen(ours, "wb")

    def write(self, data):
        self.file.write(data)
        self.file.flush()


@pytest.fixture
def wire(tmp_path):
    (tmp_path / "gateway.toml").write_text('[alarms.hot]\nsignal = "temp"\nabove = 1000')
    made = Wire(tmp_path / "port")
    yield made
    made.file.close()


def serial_agent(wire, *words):
    return Agent(wire.link.parent, wire.link.parent / "gateway.toml", "--serial", wire.link, *words)


def temperatures(agent):
    return [value for each in agent.api("device?name=serial") for value in each["readings"]["values"][0]]


def test_half_a_line_waits_for_its_end_and_an_endless_one_is_skipped(wire):
    with serial_agent(wire) as agent:
        wire.write(b"temp:15")
        time.sleep(1.2)  # longer than any read's timeout
        wire.write(b"38.5\n" + b"7" * 1_000_000 + b"\ntemp:20\r\n")
        agent.wait_for_rows(2)
        assert temperatures(agent) == [1538.5, 20]
        assert agent.metric("dropped_total") == agent.metric("dropped_total", "too-large") == 1


@pytest.mark.parametrize(
    "lines", [b'{"temp": 1}\n{"temp": 2}\n', b"temp,hum\r\n1,5\r\n2,5\r\n", b"temp:1 hum:5\ntemp:2 hum:5\n"]
)
def test_json_csv_and_named_values_need_no_settings(wire, lines):
    with serial_agent(wire, "--baud", 9600) as agent:
        wire.write(lines)
        agent.wait_for_rows(2)
        assert temperatures(agent) == [1, 2]


def test_a_lost_port_is_one_alarm_and_comes_back_by_itself(wire):
    with serial_agent(wire) as agent:
        wire.file.close()
        (alarm,) = wait_for(lambda: agent.api("alarms"))
        assert (alarm["device"], alarm["name"]) == ("serial", "source-down")
        wire.plug_in()
        wait_for(lambda: agent.api("alarms")[0]["state"] == "cleared-unacknowledged")
        wire.write(b"temp:3\n")
        agent.wait_for_rows(1)
        assert len(agent.api("journal")) == agent.output.count("is down") == 1


def test_a_second_agent_on_the_port_is_refused(wire, tmp_path):
    with serial_agent(wire):
        words = [*COMMAND, "run", "gateway.toml", "--serial", wire.link, "--name", "second"]
        second = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert second.returncode == 1
    assert second.stderr == f"tuyere: {wire.link} is in use by another program; stop that one first\n"


def test_alarms_raised_with_no_broker_survive_a_restart_and_arrive_in_order(wire, broker):
    broker.stop()
    with serial_agent(wire, "--broker", broker.url) as agent:
        wire.write(
            b"".join(b"time:%d temp:%d\n" % (START + n, temp) for n, temp in enumerate([5, 2000, 5, 3000]))
        )
        agent.wait_for_rows(4)
        standing = next(alarm for alarm in agent.api("alarms") if alarm["name"] == "hot")
        agent.kill()
        with Client(broker.start().port) as client:
            agent.start()
            wait_for(lambda: client.events("alarm", id=standing["id"]))
            heard = [(each["state"], each["time"]) for each in client.events("alarm", name="hot")]
    states = "active", "cleared-unacknowledged", "active"
    assert heard == [(state, format_time(START + n)) for n, state in enumerate(states, 1)]


@given(st.lists(st.sampled_from([b"a", b"bc", b"\n", b"\r", b"\r\n", b"x" * (MAX_LINE - 1)]), max_size=12))
def test_lines_do_not_depend_on_how_bytes_arrive(pieces):
    cutter = LineCutter(Counter())
    whole = b"".join(pieces).replace(b"\r", b"\n").split(b"\n")[:-1]
    assert [line for piece in pieces for line in cutter.cut(piece)] == [
        x for x in whole if 0 < len(x) <= MAX_LINE
    ]
