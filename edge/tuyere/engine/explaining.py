"""The causes of an alarm, and the words that say why each is one."""

import math
from string import Template

import numpy as np
from msgspec import Struct

from tuyere.block import Floats
from tuyere.errors import ModelError
from tuyere.model.schema import Explanation
from tuyere.stages import Chain
from tuyere.times import format_duration

MAX_CAUSES = 3  # in a message
LEAST_CONTRIBUTION = 0.5  # as a share of the worst signal's, to be named beside it
LONGEST_SPELL = 25.0  # as a logarithm


class Cause(Struct, frozen=True):
    signal: str
    value: float | None = None
    expected: float | None = None

    def __str__(self) -> str:
        value = "" if self.value is None else f" {format_reading(self.value)}"
        expected = "" if self.expected is None else f", expected {format_reading(self.expected)}"
        return self.signal + value + expected


def format_reading(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _roughly(value: float) -> str:
    return format_reading(float(f"{value:.2g}"))


class Explainer:
    def __init__(self, explanation: Explanation, chain: Chain) -> None:
        self._signals = explanation.signals
        self._wording = wording = explanation.wording or None
        if not (explanation.contribution and explanation.actual):
            raise ModelError("an alarm's explanation is incomplete")
        references = {"contribution": explanation.contribution, "value": explanation.actual}
        references |= {"expected": explanation.expected or "", "event": explanation.event or ""}
        if wording:
            references = wording.figures | references | {"reason": wording.reason}
        count = len(self._signals)
        self._places = {name: chain.place_of(each, count) for name, each in references.items() if each}

    def explain(self, row: Floats, place: int) -> tuple[tuple[Cause, ...], str]:
        """`place` is the condition's in its rule, or -1 if it is about the whole device."""
        columns = {name: row[where] for name, where in self._places.items()}
        causes: dict[str, Cause] = {}
        phrases = []
        for j in self._named(columns, place):
            cause, phrase = self._why(j, {name: float(column[j]) for name, column in columns.items()})
            causes.setdefault(cause.signal, cause)
            phrases.append(phrase)
        if len(phrases) > MAX_CAUSES:
            phrases[MAX_CAUSES:] = [f"and {len(phrases) - MAX_CAUSES} more"]
        return tuple(causes.values()), "; ".join(phrases)

    def _named(self, columns: dict[str, Floats], place: int) -> list[int]:
        contributions = columns["contribution"]
        worst: list[int] = np.argsort(-contributions, kind="stable").tolist()  # NaN sorts last
        if "event" in columns:
            return [j for j in worst if columns["event"][j] == place]
        if 0 <= place < len(worst):
            return [place]
        least = LEAST_CONTRIBUTION * contributions[worst[0]]
        return [j for j in worst[:MAX_CAUSES] if contributions[j] > 0 and contributions[j] >= least]

    def _why(self, j: int, numbers: dict[str, float]) -> tuple[Cause, str]:
        name = self._signals[j]
        cause = Cause(name, finite(numbers["value"]), finite(numbers.get("expected", math.nan)))
        wording = self._wording
        if not wording:
            return cause, str(cause)
        known = {key: number for key, number in numbers.items() if math.isfinite(number)}
        unit = f" {wording.units[j]}".rstrip() if j < len(wording.units) else ""
        words = {key: _roughly(abs(known[key])) + unit for key in known.keys() & wording.figures.keys()}
        words |= {key: format_reading(known[key]) + unit for key in known.keys() & {"value", "expected"}}
        words["ratio"] = _roughly(known.get("figure", math.nan))
        words["side"] = "under" if known.get("figure", 0) < 0 else "over"
        phrases = wording.phrases
        if name in wording.spells:
            seconds = {key: math.exp(min(number, LONGEST_SPELL)) for key, number in known.items()}
            words = {key: format_duration(each) for key, each in seconds.items()}
            words["ratio"] = _roughly(seconds.get("figure", math.nan))
            phrases = wording.spell_phrases
            cause = Cause(wording.spells[name])
        if 0 <= numbers["reason"] < len(phrases):
            template = Template(phrases[int(numbers["reason"])])
            if set(template.get_identifiers()) <= {"signal", *words}:
                return cause, template.safe_substitute(words, signal=name)
        return cause, str(cause)
