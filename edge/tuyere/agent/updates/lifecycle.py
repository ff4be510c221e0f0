"""Every transition of a slot, and what it does to the slot's entry in the ledger. No I/O.

A slot is steady, or it compares two models on the same readings. In a shadow the old one is heard, and
in a probation the new one. A refused order is no event: it changes only what is reported.
"""

from collections.abc import Callable
from enum import Enum, auto

from msgspec.structs import replace

from tuyere.agent.updates.ledger import Entry
from tuyere.agent.updates.orders import Order, Outcome

KEPT_PUSHES = 4

Digests = tuple[str, ...]


class Phase(Enum):
    STEADY = auto()
    SHADOW = auto()
    PROBATION = auto()


class Event(Enum):
    INSTALL = auto()  # a push without probation
    TRY = auto()  # a push with one
    SHADOW = auto()
    ROLL_BACK = auto()  # an order for an earlier model
    CONFIRM = auto()  # a rollback to the model on probation, which only withdraws a later push
    PASS = auto()
    FAIL = auto()
    ABANDON = auto()  # at a start, the other model of the comparison no longer loads
    LOSE = auto()  # at a start, the newest model no longer loads


def unchanged(history: Digests, digest: str) -> Digests:
    return history


def add(history: Digests, digest: str) -> Digests:
    own, *pushed = *history, digest
    return own, *pushed[-KEPT_PUSHES:]


def drop_last(history: Digests, digest: str) -> Digests:
    return history[:-1]


def replace_last(history: Digests, digest: str) -> Digests:
    """A model that is still on probation is no model to fall back on."""
    return add(history[:-1], digest)


def back_to(history: Digests, digest: str) -> Digests:
    return history[: len(history) - history[::-1].index(digest)]


# (phase, event): the next phase, what is reported, and what becomes of the history
NEXT: dict[tuple[Phase, Event], tuple[Phase, Outcome, Callable[[Digests, str], Digests]]] = {
    (Phase.STEADY, Event.INSTALL): (Phase.STEADY, "running", add),
    (Phase.STEADY, Event.TRY): (Phase.PROBATION, "probation", add),
    (Phase.STEADY, Event.SHADOW): (Phase.SHADOW, "shadow", unchanged),
    (Phase.SHADOW, Event.INSTALL): (Phase.STEADY, "running", add),
    (Phase.SHADOW, Event.TRY): (Phase.PROBATION, "probation", add),
    (Phase.SHADOW, Event.SHADOW): (Phase.SHADOW, "shadow", unchanged),
    (Phase.SHADOW, Event.FAIL): (Phase.STEADY, "rolled-back", unchanged),
    (Phase.SHADOW, Event.ABANDON): (Phase.STEADY, "running", unchanged),
    (Phase.PROBATION, Event.INSTALL): (Phase.STEADY, "running", replace_last),
    (Phase.PROBATION, Event.TRY): (Phase.PROBATION, "probation", replace_last),
    (Phase.PROBATION, Event.CONFIRM): (Phase.PROBATION, "probation", unchanged),
    (Phase.PROBATION, Event.PASS): (Phase.STEADY, "running", unchanged),
    (Phase.PROBATION, Event.FAIL): (Phase.STEADY, "rolled-back", drop_last),
    (Phase.PROBATION, Event.ABANDON): (Phase.STEADY, "running", unchanged),
    **{(phase, Event.ROLL_BACK): (Phase.STEADY, "running", back_to) for phase in Phase},
    **{(phase, Event.LOSE): (Phase.STEADY, "rolled-back", back_to) for phase in Phase},
}


def phase_of(entry: Entry) -> Phase:
    if entry.shadow:
        return Phase.SHADOW
    return Phase.PROBATION if entry.probation else Phase.STEADY


def event_of(order: Order, entry: Entry, probation: float) -> Event:
    proven = entry.history[-2 if entry.probation else -1]
    if order.action == "shadow":
        return Event.SHADOW
    if order.action == "rollback" and entry.probation and order.digest == entry.history[-1]:
        return Event.CONFIRM
    if order.action == "rollback" or order.digest == proven:
        return Event.ROLL_BACK
    return Event.TRY if probation else Event.INSTALL


def after(entry: Entry, event: Event, digest: str = "", probation: float = 0.0, reason: str = "") -> Entry:
    phase, outcome, change = NEXT[phase_of(entry), event]
    if event != Event.PASS or entry.state != "refused":  # whoever was refused may still be waiting to hear it
        entry = replace(entry, state=outcome, reason=reason)
    if event == Event.CONFIRM:
        return entry
    return replace(
        entry,
        history=change(entry.history, digest),
        shadow=digest if phase == Phase.SHADOW else None,
        probation=probation if phase == Phase.PROBATION else 0.0,
        starts=0 if phase == Phase.STEADY else 1,
    )
