"""Every transition. An event that a state has no line for changes nothing."""

from enum import StrEnum


class State(StrEnum):
    NORMAL = "normal"
    ACTIVE = "active"
    ACKNOWLEDGED = "acknowledged"
    CLEARED = "cleared-unacknowledged"
    SHELVED = "shelved"
    SUPPRESSED = "suppressed"


class Event(StrEnum):
    TRIP = "trip"
    CLEAR = "clear"
    ACKNOWLEDGE = "acknowledge"
    SHELVE = "shelve"
    UNSHELVE = "unshelve"
    SUPPRESS = "suppress"
    RELEASE = "release"
    REMOVE = "remove"


# (state, event): the next state while the condition is on, and while it is off
NEXT: dict[tuple[State, Event], tuple[State, State]] = {
    (State.NORMAL, Event.TRIP): (State.ACTIVE, State.NORMAL),
    (State.NORMAL, Event.SUPPRESS): (State.SUPPRESSED, State.NORMAL),
    (State.ACTIVE, Event.CLEAR): (State.ACTIVE, State.CLEARED),
    (State.ACTIVE, Event.ACKNOWLEDGE): (State.ACKNOWLEDGED, State.NORMAL),
    (State.ACTIVE, Event.SHELVE): (State.SHELVED, State.SHELVED),
    (State.ACTIVE, Event.SUPPRESS): (State.SUPPRESSED, State.NORMAL),
    (State.ACKNOWLEDGED, Event.CLEAR): (State.ACKNOWLEDGED, State.NORMAL),
    (State.ACKNOWLEDGED, Event.SHELVE): (State.SHELVED, State.SHELVED),
    (State.ACKNOWLEDGED, Event.SUPPRESS): (State.SUPPRESSED, State.NORMAL),
    (State.CLEARED, Event.TRIP): (State.ACTIVE, State.CLEARED),
    (State.CLEARED, Event.ACKNOWLEDGE): (State.ACKNOWLEDGED, State.NORMAL),
    (State.CLEARED, Event.SHELVE): (State.SHELVED, State.SHELVED),
    (State.CLEARED, Event.SUPPRESS): (State.SUPPRESSED, State.CLEARED),
    (State.SHELVED, Event.SHELVE): (State.SHELVED, State.SHELVED),
    (State.SHELVED, Event.UNSHELVE): (State.ACTIVE, State.NORMAL),
    (State.SUPPRESSED, Event.CLEAR): (State.SUPPRESSED, State.NORMAL),
    (State.SUPPRESSED, Event.RELEASE): (State.ACTIVE, State.NORMAL),
    **{(state, Event.REMOVE): (State.NORMAL, State.NORMAL) for state in State if state != State.NORMAL},
}
