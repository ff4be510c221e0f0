"""`--false-alarms`: the target, and its backtest on rows that the fit never saw."""

import re
from collections.abc import Callable

import numpy as np

from tuyere.block import Mask
from tuyere.errors import TuyereError
from tuyere.model import Model
from tuyere.stages.detector.profile import Detector
from tuyere.times import format_duration, parse_duration
from tuyere_trainer.modelling.findings import HeldBack, emit
from tuyere_trainer.modelling.splits import Split
from tuyere_trainer.recipes.anomaly.baselines import baseline_alarms, fit_baselines
from tuyere_trainer.recipes.anomaly.fleet import FleetFitter, widened
from tuyere_trainer.recipes.anomaly.performance import GroundTruth
from tuyere_trainer.recipes.anomaly.summary import BacktestResult
from tuyere_trainer.replaying import replay
from tuyere_trainer.report.parts import Verdict

DEFAULT_TARGET = "1/week"
HELD_BACK = 0.25  # of each device's rows: the last
MOST_DEVICES = 100  # in the backtest
BY_CHANCE = 2  # alarms, which are too few to say that the threshold is low
WIDENINGS = 1.0, 1.1, 1.25, 1.5, 2.0
MOST_IN_ALARM = 5.0  # % of the held-back rows
CONFIDENCE = 0.95


def seconds_between(target: str | None) -> float:
    """For a target like `1/week` or `2/8h`."""
    match = re.fullmatch(
        r"\s*(\d+\.?\d*|\.\d+)\s*/\s*([\d.]*)\s*([a-z]+)\s*", (target or DEFAULT_TARGET).lower()
    )
    if not match or not float(match[1]) or not (span := parse_duration((match[2] or "1") + match[3])):
        raise TuyereError(f'--false-alarms "{target}" is not a rate above 0; write it like 1/week or 2/8h')
    return span / float(match[1])


def backtest(
    fleet: FleetFitter,
    build: Callable[[Detector, Mask], Model],
    normal: Mask,
    between: float,
    adjustable: bool,
) -> BacktestResult:
    """Replay the last of the normal rows through a model that is fitted to the others.

    If it is `adjustable`, a widening of its limits that meets the target is sought.
    """
    recording = fleet.recording
    counts = np.bincount(recording.device[normal], minlength=len(recording.devices))
    sampled = np.isin(recording.device, np.argsort(-counts, kind="stable")[:MOST_DEVICES])
    late = Split.within(recording.device, normal).last(HELD_BACK)
    early = normal & sampled & ~late
    try:
        detector, _ = fleet.fit(early)
        model = build(detector, early)
    except TuyereError:  # too few rows are left
        return BacktestResult(seconds=0.0, widened=1.0)
    baselines = fit_baselines(model, recording, early)
    served = np.isin(recording.devices, detector.sensors.devices)[recording.device]
    judged = (normal & late & fleet.watched.judged)[served]
    recording = recording.where(served)
    truth = GroundTruth(recording, judged, np.zeros_like(judged), fleet.period)
    allowed = max(truth.normal_seconds / between, BY_CHANCE)
    tried = {}
    for factor in WIDENINGS if adjustable else WIDENINGS[:1]:
        replayed = replay(widened(model, factor), recording)
        tried[factor] = truth.as_announced(replayed.alarm, replayed.changes)
        if tried[factor].false_alarms <= allowed:
            break
    else:  # what no reasonable threshold silences is a change in the process, and worth an alarm
        factor = 1.0
    rivals = {name: truth.performance(alarm) for name, alarm in baseline_alarms(baselines, recording).items()}
    rival = list(rivals)[-1]
    emit(HeldBack("False alarms", tried[factor].false_alarms, rival, rivals[rival].false_alarms))
    return BacktestResult(truth.normal_seconds, factor, {"tuyere": tried[factor]} | rivals)


def verdict(proof: BacktestResult, target: str | None) -> Verdict:
    """How much the held-back rows prove, taking false alarms to come at random."""
    from scipy.special import gammaincinv  # slow to import, and a replay does without

    target = target or DEFAULT_TARGET
    between = seconds_between(target)
    seconds = proof.seconds
    if not seconds:
        return Verdict(f"Too few rows could be held back to test the target of {target}.", warning=True)
    count = proof.figures["tuyere"].false_alarms
    standing = proof.figures["tuyere"].in_alarm
    proven = seconds / float(gammaincinv(count + 1, CONFIDENCE))
    alarms = "1 false alarm" if count == 1 else f"{count or 'No'} false alarms"
    text = f"{alarms} in {format_duration(seconds)} of held-back running"
    if proof.widened > 1:
        text += f", once the limits were widened by {proof.widened - 1:.0%} for it, which flatters the count"
    advice = (
        "Look at those times in the report: --exclude a fault, add --when for a stop, or train for longer."
    )
    if count > max(seconds / between, BY_CHANCE):
        return Verdict(f"{text}. That misses the target of {target}. {advice}", warning=True)
    if standing and standing > MOST_IN_ALARM:
        return Verdict(f"{text}, but {standing:.0f}% of that time in alarm. {advice}", warning=True)
    if proven >= between:
        return Verdict(f"{text}. That proves the target of {target} for each device, with 95% confidence.")
    needed = format_duration(between * float(gammaincinv(1, CONFIDENCE)))
    return Verdict(
        f"{text}. With 95% confidence that proves at most one in {format_duration(proven)} for each device. "
        f"The target of {target} is extrapolated: proving it takes {needed} without one."
    )
