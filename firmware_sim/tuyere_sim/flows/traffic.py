"""The flow records of a small plant network, and of attacks on it. Nothing here sends a packet."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from tuyere.block import Floats

SCADA, HISTORIAN, MONITOR, SERVER = (f"10.0.0.{n}" for n in (10, 11, 12, 13))
PLCS = [f"10.0.1.{n}" for n in range(21, 29)]
PANELS = [f"10.0.2.{n}" for n in range(31, 34)]
DESKS = [f"10.0.3.{n}" for n in range(41, 47)]
HOSTS = [SCADA, HISTORIAN, MONITOR, SERVER, *PLCS, *PANELS, *DESKS]
OUTSIDE = [f"203.0.113.{n}" for n in range(1, 60)]  # a range kept for documentation
PING = 0  # this and the next six are ports
DNS = 53
NTP = 123
HTTPS = 443
SMB = 445
MODBUS = 502
OPC_UA = 4840
NOT_TCP = {PING: "icmp", DNS: "udp", NTP: "udp"}
HEADERS = {"tcp": 52, "udp": 28, "icmp": 28}  # bytes a packet
DELAY = 0.002  # seconds there and back
OWN_PORTS = 32_768, 61_000
TEXTS = "device", "destination", "protocol", "tcp_state"
NUMBERS = "source_port", "destination_port", "packets_out", "bytes_out", "packets_back", "bytes_back"


class Traffic:
    """Makes flows that start within `duration` seconds. Arguments are one value, or one for each flow."""

    def __init__(self, random: np.random.Generator, duration: float) -> None:
        self.random = random
        self.duration = duration

    def every(self, period: float, jitter: float = 0.01) -> Floats:
        starts = np.arange(self.random.uniform(0, period), self.duration, period)
        return starts + period * jitter * self.random.random(len(starts))

    def about(self, usual: float, spread: float, count: int) -> Floats:
        return self.random.lognormal(np.log(usual), spread, count)

    def exchanges(
        self, start: Floats, source: Any, destination: Any, port: int, sent: Any, got: Any, lasting: Any
    ) -> pl.DataFrame:
        """Exchanges that were answered; `sent` and `got` are bytes of payload."""
        protocol = NOT_TCP.get(port, "tcp")
        count = len(start)
        overhead = 4 if protocol == "tcp" else 1
        out = overhead + sent // 1400 + got // 2800
        back = overhead + got // 1400 + sent // 2800
        state: Any = "not-tcp"
        if protocol == "tcp":
            out = out + (self.random.random(count) < 0.03)  # a packet sent again
            state = np.where(self.random.random(count) < 0.02, "reset", "closed")
        sizes = out, sent + out * HEADERS[protocol], back, got + back * HEADERS[protocol]
        lasting = lasting + self.about(DELAY, 0.5, count)
        own_port = 0 if protocol == "icmp" else self.random.integers(*OWN_PORTS, count)
        return _flows(start, lasting, (source, destination, protocol, state), (own_port, port, *sizes))

    def attempts(
        self, start: Floats, source: Any, destination: Any, port: Any, refused: float
    ) -> pl.DataFrame:
        """TCP connections that never came about: a share is refused, and the rest gets no answer."""
        back = self.random.random(len(start)) < refused
        state = np.where(back, "reset", "attempt")
        lasting = back * self.about(DELAY, 0.5, len(start))
        sizes = 1, self.random.choice([44, 52, 60]), back, 40 * back
        own_port = self.random.integers(*OWN_PORTS, len(start))
        return _flows(start, lasting, (source, destination, "tcp", state), (own_port, port, *sizes))


def _flows(start: Floats, lasting: Floats, texts: Sequence[Any], numbers: Sequence[Any]) -> pl.DataFrame:
    columns = {"time": pl.Series(start + lasting.round(6)), "duration": pl.Series(lasting.round(6))}
    for name, text in zip(TEXTS, texts, strict=True):
        columns[name] = pl.Series([text] * len(start) if isinstance(text, str) else text, dtype=pl.String)
    for name, number in zip(NUMBERS, numbers, strict=True):
        columns[name] = pl.Series(np.broadcast_to(number, len(start)).astype(np.int64))
    return pl.DataFrame(columns)


def plant(net: Traffic) -> Iterator[pl.DataFrame]:
    """Each attack has a harmless lookalike here: a PLC that is down, a ping round, a check for updates."""
    random = net.random
    for number, plc in enumerate(PLCS):
        start = net.every(5)
        down = np.isin(start // 120, np.flatnonzero(random.random(int(net.duration // 120) + 1) < 0.01))
        yield net.exchanges(start[~down], SCADA, plc, MODBUS, 12, 29 + 20 * number, 0.01)
        yield net.attempts(start[down], SCADA, plc, MODBUS, 0.3)
    for client, period in [(HISTORIAN, 30), *((panel, 10) for panel in PANELS)]:
        start = net.every(period)
        got = net.about(600 * period, 0.3, len(start)).round()
        yield net.exchanges(start, client, SCADA, OPC_UA, 900, got, net.about(0.2, 0.4, len(start)))
    rounds = net.every(60)
    for number, host in enumerate(HOSTS):
        yield net.exchanges(net.every(64), host, SERVER if host != SERVER else OUTSIDE[0], NTP, 48, 48, 0)
        if host != MONITOR:
            yield net.exchanges(rounds + 0.05 * number, MONITOR, host, PING, 56, 56, 0)
    for desk in DESKS:
        visits = random.uniform(0, net.duration, random.poisson(net.duration / 90))
        start = np.repeat(visits, random.geometric(0.3, len(visits)))
        count = len(start)
        start = start + random.exponential(2, count)
        sent = net.about(1500, 0.8, count).round()
        got = net.about(20_000, 1.6, count).round()
        sites = random.choice(OUTSIDE, count)
        yield net.exchanges(start, desk, sites, HTTPS, sent, got, net.about(1.5, 1.2, count))
        yield net.exchanges(visits, desk, SERVER, DNS, 35, random.integers(50, 200, len(visits)), 0.01)
        yield net.exchanges(net.every(900, 0.2), desk, OUTSIDE[1], HTTPS, 700, 4200, 0.15)
        start = net.every(1200, 1)
        yield net.exchanges(start, desk, SERVER, SMB, net.about(200_000, 1.5, len(start)).round(), 3000, 2)


def scan(net: Traffic, at: float, source: str, flows: int) -> pl.DataFrame:
    """Of one host's ports, or of a few industrial ports across the site."""
    random = net.random
    start = at + np.sort(random.uniform(0, flows / random.uniform(20, 200), flows))
    if random.random() < 0.5:
        ports = 1 + random.permutation(flows) % 65_535
        return net.attempts(start, source, str(random.choice([SCADA, *PLCS])), ports, random.uniform(0.2, 1))
    targets = [f"10.0.{n // 254 % 256}.{1 + n % 254}" for n in range(flows)]
    return net.attempts(start, source, targets, random.choice([102, MODBUS, OPC_UA, 44_818], flows), 0.05)


def flood(net: Traffic, at: float, source: str | list[str], flows: int) -> pl.DataFrame:
    random = net.random
    start = at + np.sort(random.uniform(0, flows / random.uniform(100, 1000), flows))
    target, port = (SCADA, OPC_UA) if random.random() < 0.3 else (str(random.choice(PLCS)), MODBUS)
    return net.attempts(start, source, target, port, random.uniform(0, 0.3))


def beacon(net: Traffic, at: float, source: str, flows: int) -> pl.DataFrame:
    """Small calls to one outside host, on a timer."""
    random = net.random
    start = at + random.uniform(10, 45) * (np.arange(flows) + random.uniform(0, 0.1, flows))
    sent, got = (net.about(random.uniform(300, most), 0.1, flows).round() for most in (900, 2000))
    return net.exchanges(
        start, source, str(random.choice(OUTSIDE)), HTTPS, sent, got, net.about(0.2, 0.5, flows)
    )
