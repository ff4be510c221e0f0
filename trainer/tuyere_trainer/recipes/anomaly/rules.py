"""The detector's `anomaly` and `drift` alarms, and their words."""

import numpy as np
from msgspec.structs import replace

from tuyere.model import AlarmRule, Explanation
from tuyere.model.schema import Wording
from tuyere.stages import Columns
from tuyere.stages.detector.causes import causes_spec
from tuyere.stages.detector.drift import Yardstick, drift_spec
from tuyere.stages.detector.pooling import CLEAR
from tuyere.stages.detector.profile import Detector, DetectorColumns
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.recipes.anomaly.signals import Watched

EVENT_ROWS = 32  # within which signals that go wrong are one event...
EVENT_SECONDS = 3600.0  # ...or less, if that is longer than this
LEAST_EVENT_ROWS = 4

OUT = "$signal $value, expected $expected"
JUMPED = "$signal jumped to $value, expected $expected"
AVERAGES = "$signal $value, and on average $figure $side what is expected"
# By a finding's reason: the five charts of a level, those of a residual, and then the joint charts.
PHRASES = [
    *(
        OUT,
        OUT,
        JUMPED,
        "$signal is restless: it moves by $figure between readings, usually by $usual",
        AVERAGES,
    ),
    *(
        OUT,
        OUT,
        JUMPED,
        "$signal is erratic: it jumps by $figure about what is expected, usually by $usual",
        AVERAGES,
    ),
    "$signal $value, expected $expected, with other signals a little out",
]
SPELL = "$signal $value at a time, usually $expected"
UNEVEN = "$signal for uneven times, now for $value"
SPELL_PHRASES = [SPELL, SPELL, SPELL, UNEVEN, SPELL] * 2 + [SPELL]
WIDENED = "$signal has had excursions on most days, so its limit is now $ratio times as wide"
AT_REST = "$signal has stayed at $value for days, far longer than in training"
# By a drift's kind.
DRIFT_PHRASES = [
    *(
        f"$signal runs $figure {side} training{course}"
        for side in ("over", "under")
        for course in ("", ", rising $trend a day", ", falling $trend a day")
    ),
    "$signal varies $ratio times as much as in training",
    WIDENED,
    AT_REST,
]
SPELL_DRIFT_PHRASES = [
    *["$signal for $ratio times as long as in training"] * 3,
    *["$signal for less long than in training, by a factor of $ratio"] * 3,
    "$signal for more uneven times than in training",
    WIDENED,
    AT_REST,
]


def anomaly_rule(watched: Watched, written: DetectorColumns, independent: bool) -> AlarmRule:
    """On the score, naming the signals with the greatest contributions."""
    why = Explanation(
        signals=watched.names,
        contribution=str(written.charted["contribution"]),
        actual=str(watched.columns),
        expected=str(written.charted["expected"]),
    )
    rule = AlarmRule(
        name="anomaly",
        reads=str(written.pooled["score"]),
        limit=1.0,
        message="$causes",
        details={"duration": str(written.pooled["duration"])},
        explanation=why,
    )
    if not independent:
        rule.deadband = 1 - CLEAR
        rule.off_rows = 2
        rule.if_lasted = ", for $duration"
    return rule


def _wording(
    watched: Watched, reason: Columns, phrases: tuple[list[str], list[str]], **figures: Columns
) -> Wording:
    return Wording(
        reason=str(reason),
        phrases=phrases[0],
        figures={name: str(columns) for name, columns in figures.items()},
        units=watched.units if any(watched.units) else [],
        spells=watched.spells,
        spell_phrases=phrases[1] if watched.spells else [],
    )


def add_events(builder: ModelBuilder, watched: Watched, detector: Detector, written: DetectorColumns) -> None:
    """Makes the model's first rule that of the first event, and adds one for further events."""
    window = min(EVENT_ROWS, max(EVENT_SECONDS / detector.sensors.period, LEAST_EVENT_ROWS))
    kin = np.array([watched.names.index(watched.spells.get(name, name)) for name in watched.names], np.int32)
    spec = causes_spec(window, detector.profiles.terms, detector.profiles.weights, kin)
    named = builder.add(spec, written.charted, written.charts["findings"], written.pooled["score"])
    first = builder.model.alarms[0]
    assert first.explanation
    first.reads = str(named["first"])
    first.edition = str(named["edition"])
    first.explanation.contribution = str(named["rank"])
    first.explanation.event = str(named["event"])
    first.explanation.wording = _wording(
        watched, named["reason"], (PHRASES, SPELL_PHRASES), figure=named["figure"], usual=named["usual"]
    )
    if len(watched.names) > 1 and not detector.sensors.independent:
        builder.model.alarms.append(
            replace(first, reads=str(named["further"]), signals=watched.names, details={})
        )


def add_drift(builder: ModelBuilder, watched: Watched, detector: Detector, written: DetectorColumns) -> None:
    profiles = detector.profiles
    charts = profiles.charts
    yardsticks = Yardstick.zeros(*charts.shape)
    with np.errstate(divide="ignore"):
        yardsticks.shift = 1 / np.maximum(charts.ewma.rise, charts.ewma.fall)
    yardsticks.deviation = charts.spread.deviation
    spec = drift_spec(yardsticks, profiles.terms, profiles.weights)
    drifting = builder.add(spec, written.charted, written.charts["findings"])
    phrases = DRIFT_PHRASES, SPELL_DRIFT_PHRASES
    wording = _wording(watched, drifting["kind"], phrases, figure=drifting["figure"], trend=drifting["trend"])
    level = str(drifting["level"])
    rule = AlarmRule(
        name="drift",
        reads=level,
        signals=watched.names,
        limit=1.0,
        edition=str(drifting["edition"]),
        renews=True,
        advisory=True,
        priority="low",
        message="$causes",
        explanation=Explanation(
            signals=watched.names, contribution=level, actual=str(watched.columns), wording=wording
        ),
    )
    builder.model.alarms.append(rule)
