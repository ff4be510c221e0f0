"""What every source is, and the inlet through which it reaches the agent's loop."""

import logging
import threading
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from tuyere.backoff import Backoff
from tuyere.delivery import Delivery
from tuyere.formats import FormatSettings
from tuyere.formats.settings import is_name
from tuyere.mqtt.link import Link
from tuyere.text import listed, printable

log = logging.getLogger(__name__)

MAX_WAITING = 16  # deliveries
MAX_FAULTS = 20  # shown for each device
MAX_REASON = 1000  # characters
RETRY = Backoff(first=0.25, longest=10.0)


class SourceSettings(FormatSettings, kw_only=True):
    """A table under `[sources]`. A subclass checks itself in `__post_init__`, raising ValueError.

    A field of type `Path` is relative to the settings file, and one of type `Duration` takes `15min`.
    """

    type: str

    @property
    def filters(self) -> list[str]:
        """The topic filters whose wildcards name the device."""
        return []

    @property
    def signals(self) -> list[str] | None:
        """Every name that it can give, if its settings say."""
        return None

    def expected_devices(self, source: str) -> list[str]:
        """Those that its settings say it has, so that each is an alarm if it is never heard."""
        return []

    def check_device_names(self) -> None:
        """The rows of a device whose name cannot be shown would all be dropped."""
        if unfit := [name for name in self.expected_devices("source") if not is_name(name)]:
            raise ValueError(f"the device {listed(unfit, most=1)} needs a short name of printable characters")

    def row_name(self, device: str | None, source: str) -> str:
        """What the rows of a record's device are called, where no topic names it."""
        return self.gather or device or self.device or source


class SourceDownError(Exception):
    """The far end is gone or refuses us. The message is shown to operators, so it holds no secret."""


class Inlet:
    """The only thing that a source's thread and the loop share."""

    def __init__(
        self, name: str, wake: Callable[[], None], drops: Counter[str], link: Link | None = None
    ) -> None:
        self.name = name
        self.link = link
        self.stopping = threading.Event()
        self.problem: str | None = None  # why the source is down
        self.faults: list[str] = []  # what is wrong with parts of a source that is up: "DEVICE: reason"
        self.losses: deque[str] = deque(maxlen=100)  # of readings; the loop raises `readings-lost`
        self.connections = 0
        self.bookmark: bytes | None = None  # before `start`: the last one that an earlier run dealt with
        self.crash: BaseException | None = None
        self.drops = drops
        self.wake = wake
        self._waiting: deque[Delivery] = deque()

    def deliver(self, delivery: Delivery) -> None:
        """Waits while the loop is behind, so that memory stays bounded and nothing is dropped."""
        while len(self._waiting) >= MAX_WAITING and not self.stopping.wait(0.002):
            pass
        self.put(delivery)
        self.wake()

    def put(self, delivery: Delivery) -> None:
        """For a source that runs on the loop itself."""
        self._waiting.append(delivery)

    def take(self) -> list[Delivery]:
        return [self._waiting.popleft() for _ in range(len(self._waiting))]

    def up(self) -> None:
        """Call once connected."""
        if self.problem:
            log.info("source %s is up again", self.name)
        self.problem = None
        self.connections += 1
        self.wake()

    def down(self, problem: str) -> None:
        problem = shown(problem)
        if not self.problem:
            log.warning("source %s is down: %s; trying again", self.name, problem)
        self.problem = problem
        self.wake()

    def show_faults(self, faults: Iterable[tuple[str, str]]) -> None:
        """All that stand, each a device and a reason. One device's faults crowd out no other's."""
        counts: Counter[str] = Counter()
        lines = []
        for device, reason in faults:
            counts[device] += 1
            if counts[device] <= MAX_FAULTS:
                lines.append(f"{device}: {shown(reason)}")
        self.faults = lines


def shown(reason: str) -> str:
    """It may quote the far end, whose text can be of any length, and need not be Unicode."""
    return printable(reason[:MAX_REASON])


class Source(ABC):
    """Making one opens nothing."""

    Settings: ClassVar[type[SourceSettings]]

    def __init__(self, settings: Any, inlet: Inlet) -> None:
        self.settings = settings
        self.inlet = inlet

    @abstractmethod
    def start(self) -> None:
        """Begin delivering. Raises TuyereError for what trying again cannot mend."""

    def stop(self) -> None:
        self.inlet.stopping.set()


class ThreadedSource(Source):
    """A source that blocks, and so has a thread. It is reconnected, with back-off, for as long as we run."""

    @abstractmethod
    def read(self) -> None:
        """Connect, call `inlet.up`, and deliver until `inlet.stopping` is set. Raises SourceDownError."""

    def start(self) -> None:
        self._thread = threading.Thread(target=self._keep_reading, name=self.inlet.name, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        super().stop()
        self._thread.join(2)

    def _keep_reading(self) -> None:
        inlet = self.inlet
        failures = 0
        while not inlet.stopping.is_set():
            connections = inlet.connections
            try:
                self.read()
            except SourceDownError as error:
                inlet.down(str(error))
            except BaseException as error:  # the loop ends the process, so that its service restarts it
                inlet.crash = error
                inlet.wake()
                return
            failures = 0 if inlet.connections > connections else failures + 1
            inlet.stopping.wait(RETRY.delay(failures))
