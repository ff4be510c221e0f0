"""Measures a process's CPU time while messages flow to it through a Mosquitto on loopback. Needs Linux."""

import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from support import HOST, process
from support.agent import Agent
from support.broker import Mosquitto
from tuyere.mqtt import framing

Message = tuple[str, bytes]


def cpu_seconds_of(pid: int) -> float:
    """Of all its threads, ended ones too. The clock's number is what `clock_getcpuclockid` gives."""
    return time.clock_gettime(~pid << 3 | 2)


def mebibytes_of(pid: int, measure: str = "VmHWM") -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[measure].split()[0]) / 1024


def _counted(text: bytes) -> bytes:
    return len(text).to_bytes(2) + text


class Publisher:
    """A bare socket, since a real client would be slower than what we measure."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection((HOST, port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._socket.sendall(framing.framed(0x10, _counted(b"MQTT") + bytes([4, 2, 0, 0]) + _counted(b"")))
        threading.Thread(target=self._drain, daemon=True).start()

    def _drain(self) -> None:
        with suppress(OSError):
            while self._socket.recv(2**20):
                time.sleep(0.005)

    def send(
        self, messages: Sequence[Message], rate: float | None = None, start: float | None = None
    ) -> None:
        """At QoS 1: at `rate` a second from the Unix time `start`, or all at once."""
        packets = [
            framing.framed(0x32, _counted(topic.encode()) + (1 + n % 65_535).to_bytes(2) + payload)
            for n, (topic, payload) in enumerate(messages)
        ]
        start = start or time.time()
        for n, packet in enumerate(packets if rate else [b"".join(packets)]):
            time.sleep(max(0.0, start + n / (rate or 1) - time.time()))
            self._socket.sendall(packet)


def rate_of(pid: int, count: int, send: Callable[[], object], done: Callable[[], object]) -> float:
    """Messages per CPU-second."""
    before, deadline = cpu_seconds_of(pid), time.monotonic() + 600
    send()
    while not done():
        assert time.monotonic() < deadline, "the messages never all arrived"
        time.sleep(0.2)
    return count / max(cpu_seconds_of(pid) - before, 1e-9)  # a running process's clock may lag


@contextmanager
def connected_agent(folder: Path, url: str, *words: object, **options: object) -> Iterator[Agent]:
    """With state of its own, and subscribed."""
    own = folder / f"agent-{time.monotonic_ns()}"
    own.mkdir()
    with Agent(own, "--broker", url, *words, **options) as agent:
        yield agent.wait_for_sources()


def agent_rate(
    agent: Agent, broker: Mosquitto, messages: Sequence[Message], warm: int, rate: float | None
) -> float:
    """The first `warm` messages are not timed."""
    publisher, before = Publisher(broker.port), agent.metric("messages_total")

    def reached(count: int) -> Callable[[], bool]:
        return lambda: agent.metric("messages_total") >= before + count

    rate_of(agent.process.pid, warm, lambda: publisher.send(messages[:warm]), reached(warm))
    timed = messages[warm:]
    return rate_of(agent.process.pid, len(timed), lambda: publisher.send(timed, rate), reached(len(messages)))


def peer_rate(
    module: str, broker: Mosquitto, messages: Sequence[Message], warm: int, rate: float | None, *words: object
) -> tuple[float, float]:
    """Rate and MiB of `python -m module PORT WARM TOTAL WORDS...`, which uses `benchmarks.peers.serve`."""
    command = sys.executable, "-m", module, broker.port, warm, len(messages), *words
    with process(*command, stdout=subprocess.PIPE, cwd=Path(__file__).parent.parent) as peer:
        publisher, timed = Publisher(broker.port), messages[warm:]
        peer.stdout.readline()
        rate_of(peer.pid, warm, lambda: publisher.send(messages[:warm]), peer.stdout.readline)
        speed = rate_of(peer.pid, len(timed), lambda: publisher.send(timed, rate), peer.stdout.readline)
        return speed, mebibytes_of(peer.pid)
