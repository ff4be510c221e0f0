"""What one runner is meant to watch, and has not yet heard."""

import math
from collections import defaultdict
from collections.abc import Collection, Container

from tuyere.agent.feeds import Feeds
from tuyere.agent.limits import USUAL_PATIENCE, signals_of
from tuyere.agent.plans import LimitPlan, SettingsPlan, StatePlan
from tuyere.agent.running.runners import Runner
from tuyere.agent.settings import Settings
from tuyere.engine.monitor import matches
from tuyere.engine.silence import STALE

BATCH_PATIENCE = 86_400.0  # seconds, for a signal of a batch whose training does not say how seldom it comes
LOOK_AGAIN = 60.0  # seconds


class Roll:
    def __init__(self, runner: Runner, settings: Settings, excused: Container[str]) -> None:
        self.runner = runner
        plan = runner.plan
        model = plan.model
        self.patience = model.timing.silence or USUAL_PATIENCE
        self._waited: dict[str, float] = defaultdict(float)  # seconds of listening to each source
        self._misnamed = -math.inf, False  # when it was last looked into, and the finding
        self._settings = settings
        self._excused = excused  # devices and patterns; its owner adds to them
        # The plan of plain limits watches the signals and devices of every `when` too.
        calls = bool(plan.sources) and not (isinstance(plan, LimitPlan) and model.timing.silence is None)
        self.listed = {  # the devices that a source's settings have, and that source
            name: source
            for source in (plan.sources if calls else ())
            for name in settings.sources[source].expected_devices(source)
            if matches(name, plan.devices)
        }
        trained = [name for name in plan.trained_devices if matches(name, plan.devices)]
        self.all_devices = {*self.listed, *trained, *plan.devices} if calls else set()
        self.patterns = self.all_devices & set(plan.devices) - set(plan.named_devices)
        self.devices = self.all_devices - self.patterns
        needed = [
            name
            for name, signal in zip(plan.live_names, model.inputs, strict=True)
            if isinstance(plan, SettingsPlan) or not signal.optional
        ]
        self.all_signals = set(needed or plan.live_names) if calls else set()
        self.signals = set(self.all_signals)
        self.unread: dict[int, frozenset[str]] = {}  # the signals that each device may send unreadably
        self._missed_since: dict[str, float] = {}  # like `_called`, in seconds waited
        self._called = 0.0
        # A device that a limit names in full must send each of its signals.
        self._incomplete = set(plan.named_devices) if calls and isinstance(plan, LimitPlan) else set()
        stale = next((rule.limit for rule in model.alarms if rule.name == STALE), self.patience)
        limits = stale if isinstance(stale, list) else [stale] * len(model.inputs)
        self._patience = {
            name: min(limit, max(BATCH_PATIENCE, self.patience)) if model.timing.batch else limit
            for name, limit in zip(plan.live_names, limits, strict=False)
        }

    @property
    def is_open(self) -> bool:
        return bool(self.devices or self.patterns or self.signals or self._incomplete)

    @property
    def all_overdue(self) -> bool:
        """Then it need be called less often."""
        return self.waited > self.patience + LOOK_AGAIN

    @property
    def is_vacant(self) -> bool:
        """All that its `devices` name is rightly absent, so nothing is left to send its signals."""
        devices = self.runner.plan.devices
        monitor = self.runner.monitor
        excused = bool(devices) and all(name in self._excused for name in devices)
        return excused and not (monitor.silence.expected.any() or monitor.history.heard.any())

    @property
    def waited(self) -> float:
        return max(self._waited.values(), default=0.0)

    def waited_for(self, device: str) -> float:
        return self._waited[self.listed[device]] if device in self.listed else self.waited

    def wait(self, elapsed: float, listening: Container[str]) -> None:
        for source in self.runner.plan.sources:
            if source in listening:
                self._waited[source] += elapsed

    def strike_heard(self, known: Collection[str]) -> None:
        """A source's device is heard once it is `known` to any runner, since it may have other signals."""
        runner = self.runner
        monitor = runner.monitor
        for name in self.devices & monitor.index.keys():
            runner.expect(name)
            self.devices.remove(name)
        self.devices -= (
            set(known) - {*runner.plan.named_devices, *runner.plan.trained_devices} if known else set()
        )
        self.patterns = {it for it in self.patterns if not any(matches(name, [it]) for name in monitor.index)}
        if self.signals and monitor.index:
            unheard = monitor.pipeline.aligner.unheard().tolist()
            self.signals &= {
                name for name, never in zip(runner.plan.live_names, unheard, strict=True) if never
            }

    def missing_signals(self) -> dict[str, float]:
        """With the seconds that each is waited for. One that a certain device lacks is "SIGNAL of DEVICE"."""
        monitor = self.runner.monitor
        names = self.runner.plan.live_names
        if self.is_vacant:
            return {}
        if not monitor.index:
            return dict.fromkeys(self.signals, self.patience)
        # Until such a device gives a row, its own `stale` tells of them.
        unexplained = self.signals.difference(
            *(
                signals
                for device, signals in self.unread.items()
                if monitor.silence.expected[device] and not monitor.history.written[device]
            )
        )
        missing = {
            name: self._patience.get(name, self.patience)
            for j, name in enumerate(names)
            if name in unexplained and any(monitor.pipeline.expects(it, j) for it in monitor.index.values())
        }
        for device in self._incomplete & monitor.index.keys():
            unheard = monitor.pipeline.aligner.unheard(monitor.index[device]).tolist()
            lacking = [name for name, never in zip(names, unheard, strict=True) if never]
            if not lacking:
                self._incomplete.remove(device)
            elif len(lacking) < len(names):
                missing |= {
                    f"{it} of {device}": self._patience[it] for it in lacking if it not in self.signals
                }
        return missing

    def missed_for(self, signals: Collection[str]) -> dict[str, float]:
        """The seconds for which each has been among those that are given at every call."""
        self._missed_since = {name: self._missed_since.get(name, self._called) for name in signals}
        self._called = self.waited
        return {name: self._called - since for name, since in self._missed_since.items()}

    def misnamed(self, feeds: Feeds) -> bool:
        """Whether recent messages have none of its signals, from any device."""
        if self.waited > self._misnamed[0] + min(LOOK_AGAIN, self.patience):
            self._misnamed = self.waited, self.signals.isdisjoint(feeds.names_seen()[0])
        return self._misnamed[1]

    def readers_of(self, members: list[str]) -> list[str]:
        """The rules that go without these signals, as the settings have them."""
        plan = self.runner.plan
        lacking = set(members) & self.missing_signals().keys()
        if not lacking:
            return []
        if isinstance(plan, StatePlan):
            return [plan.key.replace("/", ".", 1)]
        if not isinstance(plan, LimitPlan):
            return [f"models.{plan.name}"]
        signals = lacking | {member.rpartition(" of ")[0] for member in lacking}
        return [
            f"alarms.{name}"
            for name, limit in self._settings.alarms.items()
            if tuple(limit.devices) == tuple(plan.devices)
            and list(limit.sources or self._settings.sources) == list(plan.sources)
            and not signals.isdisjoint(signals_of(limit))
        ]
