"""What truly happened in a plant and to its gateway. All times are true seconds from the start."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple


class Kind(NamedTuple):
    """Of device. Each has one rule that it may break."""

    alarm: str
    rule: str  # in TOML
    is_broken: Callable[[dict], bool]
    sound: list[dict]  # the levels that it moves among
    faulty: dict


KINDS = {
    "tank": Kind(
        "hot", 'signal = "temp"\nabove = 85', lambda it: it["temp"] > 85,
        [{"temp": 70, "level": 50}], {"temp": 95, "level": 50},
    ),
    "cooler": Kind(
        "no-cooling", 'when = "outlet > 50 and flow < 5"', lambda it: it["outlet"] > 50 and it["flow"] < 5,
        [{"outlet": 60, "flow": 10}, {"outlet": 40, "flow": 1}], {"outlet": 60, "flow": 1},
    ),
    "door": Kind("ajar", 'signal = "open"\nabove = 0.5', lambda it: it["open"], [{"open": 0}], {"open": 1}),
    "oven": Kind(
        "unsafe", 'when = "lid > 0.5 and heat > 0.5"', lambda it: it["lid"] and it["heat"],
        [{"lid": 0, "heat": 1}, {"lid": 1, "heat": 0}], {"lid": 1, "heat": 1},
    ),
    # For the trained detector. The fault is a leap, but not so far as to be out of range.
    "pump": Kind(
        "anomaly", "", lambda it: it["c"] - it["b"] < 5,
        [{"a": 10, "b": 20, "c": 30}], {"a": 10, "b": 30, "c": 30},
    ),
}  # fmt: skip
TRAINED = {"pump-0": -1.0, "pump-1": 0.0, "pump-2": 1.0}  # each with the offset of its levels
TRAINED_PACE = 1.0


@dataclass
class Reading:
    taken: float
    values: dict  # None is a bad value
    stamp: float | None = None  # what the device's clock said
    published: float = 0.0
    resent: float | None = None
    garbled: bool = False
    heard: list[float] = field(default_factory=list)  # when the broker gave it to an agent; set by playing

    @property
    def is_valid(self):
        return not self.garbled and None not in self.values.values()


@dataclass
class Device:
    name: str
    pace: float | None  # None: it reports on change
    readings: list[Reading] = field(default_factory=list)  # those that it sent, in the order of taking
    split: bool = False  # a signal to a message
    retains: bool = False
    twins: int = 0  # further devices behind the same hub, which do just as it does
    story: list[str] = field(default_factory=list)  # for people

    @property
    def kind(self):
        return self.name.split("-")[0]


class Trouble(NamedTuple):
    kind: str
    start: float
    end: float
    detail: object = None


@dataclass
class History:
    seed: int
    length: float
    stale_after: float | None  # of the limits on periodic signals
    on_delay: dict[str, float]  # by kind of device
    off_delay: dict[str, float]
    devices: list[Device] = field(default_factory=list)
    troubles: list[Trouble] = field(default_factory=list)

    def of(self, *kinds):
        return [it for it in self.troubles if it.kind in kinds]

    def has(self, kind):
        return any(device.kind == kind for device in self.devices)
