"""Every alarm that is not normal, and what conditions, operators and time do to it."""

from collections.abc import Callable, Container, Iterable, Sequence
from hashlib import blake2b

from msgspec.structs import replace

from tuyere.alarms.alarm import Alarm, Key
from tuyere.alarms.lifecycle import NEXT, Event, State
from tuyere.engine import Change

MAX_SHELVE = 30 * 86_400.0
MAX_STANDING = 20_000  # past this, the oldest cleared alarms stop waiting to be acknowledged
PRIORITIES = ("critical", "high", "medium", "low")
URGENCY = (State.ACTIVE, State.ACKNOWLEDGED, State.CLEARED, State.SHELVED, State.SUPPRESSED)


class AlarmBook:
    """`keep` is told of whatever must survive a restart, and `announce` of what others must hear."""

    def __init__(
        self,
        gateway: str,
        keep: Callable[[Alarm], None],
        announce: Callable[[Alarm], None],
        past: Container[str] = (),
    ) -> None:
        self.standing: dict[Key, Alarm] = {}
        self.suppressor: Callable[[Key], str | None] = lambda key: None
        self.folded: Callable[[str], Sequence[Key]] = lambda device: ()  # its alarms that a group stands for
        self.suggest: Callable[[Key], Sequence[str]] = lambda key: ()
        self._gateway = gateway
        self._keep = keep
        self._announce = announce
        self._past = past  # occurrences, which are not to be used again
        self._of_device: dict[str, dict[Key, None]] = {}  # in order, which a set would not keep
        self._shelves: dict[Key, float] = {}  # seconds left

    def restore(self, alarms: Iterable[Alarm], now: float) -> None:
        for alarm in alarms:
            self._list(alarm)
            if alarm.shelved_for is not None:  # a clock that has fallen back must not lengthen it
                self._shelves[alarm.key] = alarm.shelved_for - max(0.0, now - alarm.time)

    def by_urgency(self) -> list[Alarm]:
        def rank(alarm: Alarm) -> tuple[int, int, float]:
            return URGENCY.index(alarm.state), PRIORITIES.index(alarm.priority), -alarm.raised

        return sorted(self.standing.values(), key=rank)

    def report(self, model: str, change: Change) -> Alarm | None:
        """Gives the alarm if the change began a new occurrence."""
        key = Key(change.device, model, change.name, change.signal)
        if change.renews and key in self.standing and self.standing[key].state != State.SHELVED:
            self.act(key, Event.REMOVE, change.time, "raised anew")
        alarm = self.standing.get(key) or Alarm(key)
        if change.message and alarm.on and change.message != alarm.message:
            causes = change.causes if change.news else alarm.causes
            alarm = replace(alarm, score=change.score, causes=causes, message=change.message)
            if change.on:  # news of a standing alarm is no new notification
                self._store(alarm)
        if change.on == alarm.on:
            return None
        if not change.on:
            self._apply(replace(alarm, on=False), Event.CLEAR, change.time)
            return None
        alarm = replace(alarm, on=True, priority=change.priority, score=change.score, causes=change.causes)
        alarm = replace(
            alarm, message=change.message, suggestions=tuple(self.suggest(key)), advisory=change.advisory
        )
        if alarm.state == State.SHELVED:
            self._store(alarm)
            return None
        # Made from what happened, so that the same readings give the same id again after a crash.
        occurrence = _digest(repr((self._gateway, *key, round(change.time, 6))))
        while occurrence in self._past:  # its device's clock has come round again
            occurrence = _digest(occurrence)
        alarm = replace(alarm, occurrence=occurrence, number=0, raised=change.time)
        reason = self.suppressor(key)
        self._apply(alarm, Event.SUPPRESS if reason else Event.TRIP, change.time, reason or "")
        return self.standing[key]

    def act(self, key: Key, event: Event, now: float, by: str = "", seconds: float | None = None) -> bool:
        """False if the alarm is in no state for that."""
        return key in self.standing and self._apply(self.standing[key], event, now, by, seconds)

    def of_device(self, device: str) -> list[Key]:
        return list(self._of_device.get(device, ()))

    def reports_silent(self, device: str) -> bool:
        standing = [key for key in self.of_device(device) if self.standing[key].on]
        return any(key.is_silence for key in (*standing, *self.folded(device)))

    def review_suppression(self, now: float, device: str | None = None) -> None:
        """Call when the state of the plant, or of one device, has changed."""
        for key in list(self.standing) if device is None else self.of_device(device):
            if self.standing[key].on:
                reason = self.suppressor(key)
                self.act(key, Event.SUPPRESS if reason else Event.RELEASE, now, reason or "")

    def tick(self, elapsed: float, now: float) -> None:
        for key in list(self._shelves):
            self._shelves[key] -= elapsed
            if self._shelves[key] <= 0:
                self.act(key, Event.UNSHELVE, now)
        excess = len(self.standing) - MAX_STANDING
        if excess > 0:
            for key in [key for key, alarm in self.standing.items() if alarm.state == State.CLEARED][:excess]:
                self.act(key, Event.REMOVE, now)

    def _apply(
        self, alarm: Alarm, event: Event, now: float, by: str = "", seconds: float | None = None
    ) -> bool:
        if (alarm.state, event) not in NEXT:
            if event == Event.CLEAR:
                self._store(alarm)
            return False
        while_on, while_off = NEXT[alarm.state, event]
        state = while_on if alarm.on else while_off
        reason = self.suppressor(alarm.key) if state == State.ACTIVE else None
        if reason:
            state = State.SUPPRESSED
            by = reason
        self._shelves.pop(alarm.key, None)
        if seconds is not None:
            self._shelves[alarm.key] = seconds
        alarm = replace(alarm, state=state, number=alarm.number + 1, time=now, by=by, shelved_for=seconds)
        self._store(alarm)
        self._announce(alarm)
        return True

    def _store(self, alarm: Alarm) -> None:
        self._list(alarm)
        self._keep(alarm)

    def _list(self, alarm: Alarm) -> None:
        key = alarm.key
        siblings = self._of_device.setdefault(key.device, {})
        if alarm.state != State.NORMAL:
            self.standing[key] = alarm
            siblings[key] = None
        elif self.standing.pop(key, None):
            del siblings[key]
        if not siblings:
            del self._of_device[key.device]


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
