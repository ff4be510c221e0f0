"""The flow records of a small plant network, and of attacks on it. Nothing here sends a packet."""

from collections.abc import Iterator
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
MODBUS, OPC_UA, HTTPS, DNS, NTP, SMB = 502, 4840, 443, 53, 123, 445
HEADERS = {"tcp": 52, "udp": 28, "icmp": 28}  # bytes a packet
DELAY = 0.002  # seconds there and back


class Network:
    """Makes flows that start within `duration` seconds. Arguments are one value, or one for each flow."""

    def __init__(self, random: np.random.Generator, duration: float) -> None:
        self.random, self.duration = random, duration

    def every(self, period: float, jitter: float = 0.01) -> Floats:
        starts = np.arange(self.random.uniform(0, period), self.duration, period)
        return starts + period * jitter * self.random.random(len(starts))

    def about(self, usual: float, spread: float, count: int) -> Floats:
        return self.random.lognormal(np.log(usual), spread, count)

    def talks(
        self, start: Floats, source: Any, destination: Any, port: Any, sent: Any, got: Any, lasting: Any,
        protocol: str = "tcp",
    ) -> pl.DataFrame:  # fmt: skip
        """Exchanges that were answered; `sent` and `got` are bytes of payload."""
        count, overhead = len(start), 4 if protocol == "tcp" else 1
        out, back = overhead + sent // 1400 + got // 2800, overhead + got // 1400 + sent // 2800
        if protocol == "tcp":
            out = out + (self.random.random(count) < 0.03)  # a packet sent again
        state = (
            np.where(self.random.random(count) < 0.02, "reset", "closed") if protocol == "tcp" else "not-tcp"
        )
        sizes = out, sent + out * HEADERS[protocol], back, got + back * HEADERS[protocol]
        lasting = lasting + self.about(DELAY, 0.5, count)
        return self._frame(start, source, destination, port, protocol, state, lasting, *sizes)

    def knocks(self, start: Floats, source: Any, destination: Any, port: Any, refused: float) -> pl.DataFrame:
        """TCP connections that never came about: a share is refused, and the rest gets no answer."""
        back = self.random.random(len(start)) < refused
        state, lasting = np.where(back, "reset", "attempt"), back * self.about(DELAY, 0.5, len(start))
        size = self.random.choice([44, 52, 60])
        return self._frame(start, source, destination, port, "tcp", state, lasting, 1, size, back, 40 * back)

    def _frame(
        self, start: Floats, source: Any, destination: Any, port: Any, protocol: str, state: Any,
        lasting: Floats, *sizes: Any,
    ) -> pl.DataFrame:  # fmt: skip
        counts = dict(zip(("packets_out", "bytes_out", "packets_back", "bytes_back"), sizes, strict=True))
        own_port = 0 if protocol == "icmp" else self.random.integers(32_768, 61_000, len(start))
        whole = {"source_port": own_port, "destination_port": port, **counts}
        text = {"device": source, "destination": destination, "protocol": protocol, "tcp_state": state}
        return pl.DataFrame({"time": start + lasting.round(6), "duration": lasting.round(6)}).with_columns(
            **{
                name: pl.lit(np.asarray(v, np.int64).ravel() if np.ndim(v) else int(v), pl.Int64)
                for name, v in whole.items()
            },
            **{
                name: pl.lit(v if isinstance(v, str) else pl.Series(v, dtype=pl.String))
                for name, v in text.items()
            },
        )


def plant(net: Network) -> Iterator[pl.DataFrame]:
    """Each attack has a harmless lookalike here: a PLC that is down, a ping round, a check for updates."""
    random = net.random
    for number, plc in enumerate(PLCS):
        start = net.every(5)
        down = np.isin(start // 120, np.flatnonzero(random.random(int(net.duration // 120) + 1) < 0.01))
        yield net.talks(start[~down], SCADA, plc, MODBUS, 12, 29 + 20 * number, 0.01)
        yield net.knocks(start[down], SCADA, plc, MODBUS, 0.3)
    for client, period in [(HISTORIAN, 30), *((panel, 10) for panel in PANELS)]:
        start = net.every(period)
        got = net.about(600 * period, 0.3, len(start)).round()
        yield net.talks(start, client, SCADA, OPC_UA, 900, got, net.about(0.2, 0.4, len(start)))
    rounds = net.every(60)
    for number, host in enumerate(HOSTS):
        yield net.talks(net.every(64), host, SERVER if host != SERVER else OUTSIDE[0], NTP, 48, 48, 0, "udp")
        if host != MONITOR:
            yield net.talks(rounds + 0.05 * number, MONITOR, host, 0, 56, 56, 0, "icmp")
    for desk in DESKS:
        visits = random.uniform(0, net.duration, random.poisson(net.duration / 90))
        start = np.repeat(visits, random.geometric(0.3, len(visits)))
        start, count = start + random.exponential(2, len(start)), len(start)
        sent, got = net.about(1500, 0.8, count).round(), net.about(20_000, 1.6, count).round()
        yield net.talks(
            start, desk, random.choice(OUTSIDE, count), HTTPS, sent, got, net.about(1.5, 1.2, count)
        )
        yield net.talks(visits, desk, SERVER, DNS, 35, random.integers(50, 200, len(visits)), 0.01, "udp")
        yield net.talks(net.every(900, 0.2), desk, OUTSIDE[1], HTTPS, 700, 4200, 0.15)
        start = net.every(1200, 1)
        yield net.talks(start, desk, SERVER, SMB, net.about(200_000, 1.5, len(start)).round(), 3000, 2)


def scan(net: Network, at: float, source: str, flows: int) -> pl.DataFrame:
    """Of one host's ports, or of a few industrial ports across the site."""
    random = net.random
    start = at + np.sort(random.uniform(0, flows / random.uniform(20, 200), flows))
    if random.random() < 0.5:
        ports = 1 + random.permutation(flows) % 65_535
        return net.knocks(start, source, str(random.choice([SCADA, *PLCS])), ports, random.uniform(0.2, 1))
    targets = [f"10.0.{n // 254 % 256}.{1 + n % 254}" for n in range(flows)]
    return net.knocks(start, source, targets, random.choice([102, MODBUS, OPC_UA, 44_818], flows), 0.05)


def flood(net: Network, at: float, source: str | list[str], flows: int) -> pl.DataFrame:
    random = net.random
    start = at + np.sort(random.uniform(0, flows / random.uniform(100, 1000), flows))
    target, port = (SCADA, OPC_UA) if random.random() < 0.3 else (str(random.choice(PLCS)), MODBUS)
    return net.knocks(start, source, target, port, random.uniform(0, 0.3))


def beacon(net: Network, at: float, source: str, flows: int) -> pl.DataFrame:
    """Small calls to one outside host, on a timer."""
    random = net.random
    start = at + random.uniform(10, 45) * (np.arange(flows) + random.uniform(0, 0.1, flows))
    sent, got = (net.about(random.uniform(300, most), 0.1, flows).round() for most in (900, 2000))
    return net.talks(start, source, str(random.choice(OUTSIDE)), HTTPS, sent, got, net.about(0.2, 0.5, flows))
