"""An alarm as it stands after a change, and as others are told of it."""

from typing import Any, NamedTuple

from msgspec import Struct, to_builtins

from tuyere.alarms.lifecycle import State
from tuyere.engine import Cause, silence
from tuyere.model.schema import Priority
from tuyere.times import format_time


class Key(NamedTuple):
    device: str
    model: str
    name: str
    signal: str | None

    @property
    def is_silence(self) -> bool:
        """Of the whole device, which is no model's doing."""
        return (self.name, self.signal) == silence.CONDITION


class Alarm(Struct, frozen=True):
    key: Key
    occurrence: str = ""  # the same from the time that it is raised until it is raised anew
    number: int = 0  # of this change, within the occurrence
    state: State = State.NORMAL
    on: bool = False  # whether the condition holds, whatever operators have done about it
    time: float = 0.0  # of this change
    raised: float = 0.0
    priority: Priority = "medium"
    score: float | None = None
    causes: tuple[Cause, ...] = ()
    message: str = ""
    suggestions: tuple[str, ...] = ()
    shelved_for: float | None = None  # seconds from `time`
    by: str = ""  # the operator, or the plant state, behind this change
    advisory: bool = False  # it may stand for months, so it is left out where one state sums up a device

    @property
    def id(self) -> str:
        return f"{self.occurrence}-{self.number}"

    def public(self) -> dict[str, Any]:
        until = None if self.shelved_for is None else format_time(self.time + self.shelved_for)
        return {
            "id": self.id,
            "occurrence": self.occurrence,
            "time": format_time(self.time),
            **self.key._asdict(),
            "state": self.state.value,
            "priority": self.priority,
            "score": self.score,
            "causes": [cause.signal for cause in self.causes],
            "readings": to_builtins(self.causes),
            "message": self.message,
            "suggestions": list(self.suggestions),
            "raised": format_time(self.raised),
            "shelved_until": until,
            "by": self.by,
        }
