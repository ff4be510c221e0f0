"""What training finds and decides, and how far it has got.

A recipe calls `emit`. The event is logged, which is how the terminal shows it, and passed to whoever is
`listening`. Findings are kept with the model, so they must depend only on the data and the options.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Event
from typing import Any

import msgspec

from tuyere.model import Model
from tuyere_trainer.modelling.summary import Summary, plain

log = logging.getLogger(__name__)


class TrainingEvent(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True, tag_field="kind"
):
    """`str` gives its sentence."""

    warning: bool = False


class Sentence(TrainingEvent, frozen=True):
    text: str

    def __str__(self) -> str:
        return self.text


class Status(Sentence, frozen=True):
    """What training is doing now. It is not kept."""


class Progress(TrainingEvent, frozen=True):
    """One more of a run of fits has ended. It is not kept."""

    what: str
    done: int
    total: int | None

    def __str__(self) -> str:
        of = f" of {self.total:,}" if self.total else ""
        return f"Fitted {self.done:,}{of} {self.what}."


class Note(Sentence, frozen=True):
    """Anything else that is worth keeping."""


class WeakEvidence(Note, frozen=True, kw_only=True):
    warning: bool = True


class Choice(Note, frozen=True):
    """Training settled `subject`, such as "normal class", as `value`."""

    subject: str
    value: bool | int | float | str | list[str]


class ColumnLeftOut(TrainingEvent, frozen=True):
    name: str
    why: str

    def __str__(self) -> str:
        return f'Left out "{self.name}": {self.why}.'


class ReadingsLeftOut(TrainingEvent, frozen=True):
    name: str
    count: int
    why: str
    example: float | None = None

    def __str__(self) -> str:
        example = "" if self.example is None else f", such as {self.example:g}"
        return f'Left out {self.count:,} of "{self.name}"{example}: {self.why}.'


class RowsLeftOut(TrainingEvent, frozen=True):
    count: int
    why: str
    batches: bool = False  # `count` is of whole batches

    def __str__(self) -> str:
        one, many = ("batch", "batches") if self.batches else ("row", "rows")
        return f"Left out {self.count:,} {one if self.count == 1 else many} {self.why}."


class HeldBack(TrainingEvent, frozen=True):
    """The model's main figure on rows that it did not learn from, beside that of the best baseline."""

    measure: str
    value: float | None
    baseline: str
    baseline_value: float | None

    def __str__(self) -> str:
        ours, theirs = (
            "unknown" if each is None else f"{each:.3g}" for each in (self.value, self.baseline_value)
        )
        return (
            f"{self.measure} on held-back rows: {ours}, against {theirs} for the baseline ({self.baseline})."
        )


Finding = Note | WeakEvidence | Choice | ColumnLeftOut | ReadingsLeftOut | RowsLeftOut | HeldBack
Listener = Callable[[TrainingEvent], object]


def findings_of(model: Model) -> list[Finding]:
    """Without any of a kind that only a later version knows."""
    found = []
    for stored in Findings.of(model).findings:
        with suppress(msgspec.ValidationError):
            found.append(msgspec.convert(stored, Finding))
    return found


class Findings(Summary):
    findings: list[Any] = []


class Cancelled(Exception):
    """Training was told to stop. It is no `TuyereError`, which recipes catch to try another way."""


_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())
_cancel: ContextVar[Event | None] = ContextVar("cancel", default=None)


@contextmanager
def listening(listener: Listener | None, cancel: Event | None = None) -> Iterator[None]:
    """Within it, this thread's events go to `listener` too, and its work stops once `cancel` is set."""
    outer_listeners = _listeners.get()
    outer_cancel = _cancel.get()
    if listener is not None:
        _listeners.set((*outer_listeners, listener))
    _cancel.set(cancel or outer_cancel)
    try:
        yield
    finally:
        _listeners.set(outer_listeners)
        _cancel.set(outer_cancel)


def emit(event: TrainingEvent, *, quiet: bool = False) -> None:
    """A `quiet` event is not logged. Nor is a held-back figure, which the report prints in full."""
    event = msgspec.convert(plain(event), type(event))  # without NumPy's numbers
    if not quiet and not isinstance(event, HeldBack):
        log.log(logging.WARNING if event.warning else logging.INFO, "%s", event)
    for listener in _listeners.get():
        listener(event)
    stop_if_cancelled()


def stop_if_cancelled() -> None:
    cancel = _cancel.get()
    if cancel and cancel.is_set():
        raise Cancelled("training was cancelled")
