"""Every transition of a slot, and what it does to the slot's entry in the ledger. No I/O.

A slot is steady, or it compares two models on the same readings. In a shadow the old one is heard, and
in a probation the new one. A refused order is no trigger: it changes only what is reported.
"""

from enum import Enum, auto

from msgspec.structs import replace

from tuyere.agent.updates.ledger import Entry
from tuyere.agent.updates.orders import Order, Outcome

KEPT_PUSHES = 4


class Phase(Enum):
    STEADY = auto()
    SHADOW = auto()
    PROBATION = auto()


class Trigger(Enum):
    INSTALL = auto()  # a push without probation
    TRY = auto()  # a push with one
    SHADOW = auto()
    ROLL_BACK = auto()  # an order for an earlier model
    CONFIRM = auto()  # a rollback to the model on probation, which only withdraws a later push
    PASS = auto()
    FAIL = auto()
    ABANDON = auto()  # at a start, the other model of the comparison no longer loads
    LOSE = auto()  # at a start, the newest model no longer loads


# (phase, trigger): the next phase, and what is reported
NEXT: dict[tuple[Phase, Trigger], tuple[Phase, Outcome]] = {
    (Phase.STEADY, Trigger.INSTALL): (Phase.STEADY, "running"),
    (Phase.STEADY, Trigger.TRY): (Phase.PROBATION, "probation"),
    (Phase.STEADY, Trigger.SHADOW): (Phase.SHADOW, "shadow"),
    (Phase.SHADOW, Trigger.INSTALL): (Phase.STEADY, "running"),
    (Phase.SHADOW, Trigger.TRY): (Phase.PROBATION, "probation"),
    (Phase.SHADOW, Trigger.SHADOW): (Phase.SHADOW, "shadow"),
    (Phase.SHADOW, Trigger.FAIL): (Phase.STEADY, "rolled-back"),
    (Phase.SHADOW, Trigger.ABANDON): (Phase.STEADY, "running"),
    (Phase.PROBATION, Trigger.INSTALL): (Phase.STEADY, "running"),
    (Phase.PROBATION, Trigger.TRY): (Phase.PROBATION, "probation"),
    (Phase.PROBATION, Trigger.CONFIRM): (Phase.PROBATION, "probation"),
    (Phase.PROBATION, Trigger.PASS): (Phase.STEADY, "running"),
    (Phase.PROBATION, Trigger.FAIL): (Phase.STEADY, "rolled-back"),
    (Phase.PROBATION, Trigger.ABANDON): (Phase.STEADY, "running"),
    **{(phase, Trigger.ROLL_BACK): (Phase.STEADY, "running") for phase in Phase},
    **{(phase, Trigger.LOSE): (Phase.STEADY, "rolled-back") for phase in Phase},
}


def phase_of(entry: Entry) -> Phase:
    if entry.shadow:
        return Phase.SHADOW
    return Phase.PROBATION if entry.probation else Phase.STEADY


def trigger_of(order: Order, entry: Entry, probation: float) -> Trigger:
    proven = entry.history[-2 if entry.probation else -1]
    if order.action == "shadow":
        return Trigger.SHADOW
    if order.action == "rollback" and entry.probation and order.digest == entry.history[-1]:
        return Trigger.CONFIRM
    if order.action == "rollback" or order.digest == proven:
        return Trigger.ROLL_BACK
    return Trigger.TRY if probation else Trigger.INSTALL


def after(
    entry: Entry, trigger: Trigger, digest: str = "", probation: float = 0.0, reason: str = ""
) -> Entry:
    phase, outcome = NEXT[phase_of(entry), trigger]
    # Whoever was refused may still be waiting to hear it.
    if trigger != Trigger.PASS or entry.state != "refused":
        entry = replace(entry, state=outcome, reason=reason)
    if trigger == Trigger.CONFIRM:
        return entry
    return replace(
        entry,
        history=_history_after(entry, trigger, digest),
        shadow=digest if phase == Phase.SHADOW else None,
        probation=probation if phase == Phase.PROBATION else 0.0,
        starts=0 if phase == Phase.STEADY else 1,
    )


def _history_after(entry: Entry, trigger: Trigger, digest: str) -> tuple[str, ...]:
    history = entry.history
    if trigger in (Trigger.ROLL_BACK, Trigger.LOSE):
        return history[: len(history) - history[::-1].index(digest)]
    if entry.probation and trigger in (Trigger.INSTALL, Trigger.TRY, Trigger.FAIL):
        history = history[:-1]  # one that has not passed is no model to fall back on
    if trigger in (Trigger.INSTALL, Trigger.TRY):
        own, *pushed = *history, digest
        return own, *pushed[-KEPT_PUSHES:]
    return history
