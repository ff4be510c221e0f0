"""`--label`: known faults choose the features, the model and the threshold, on blocks of time left out."""

import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs, to_builtins
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.kernels import bank
from tuyere.model import AlarmRule, Input, Model, StageSpec
from tuyere.stages.detector import verdict
from tuyere.stages.detector.bank import reference
from tuyere.stages.detector.verdict import Scale
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.recipes.anomaly.fleet import Fleet
from tuyere_trainer.recipes.anomaly.labels import NORMAL, UNKNOWN
from tuyere_trainer.recipes.anomaly.performance import GroundTruth, Mask, Performance, f1, in_alarm
from tuyere_trainer.recipes.predictors import apply, convert, standardise
from tuyere_trainer.replaying import replay

log = logging.getLogger(__name__)

FOLDS = 5
MOST_CELLS = 2_000_000  # that a learner is fitted to
BOUND = 8.0  # deviations, so that one wild reading cannot outvote the rest
DEADBAND = 0.1
AS_GOOD = 0.005  # F1s this close cannot be told apart
THRESHOLDS = 200
LINEAR = LogisticRegression(max_iter=300)


@dataclass(frozen=True)
class Candidate:
    name: str
    reads: list[str]
    learner: Any = None  # without one, its only feature is compared with a threshold
    handicap: float = 0.0  # in F1: a freer model has more ways to look good by chance


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    scale: Scale
    figures: Performance


def add_labelled(
    model: Model, fleet: Fleet, classes: Indices, names: list[str], between: float | None, seed: int
) -> None:
    """Finishes a model whose last stage is the bank, and whose first alarm is `anomaly`.

    `between` is the least number of seconds between false alarms, if the user set one.
    """
    rule = model.alarms[0]
    rule.reads, rule.deadband, rule.off_rows = f"verdict[{verdict.SCORE}]", min(rule.deadband, DEADBAND), 1
    model.stages[-1] = _traced(model.stages[-1])
    contest = Contest(model, fleet, classes, between)
    trials = [contest.trial(candidate) for candidate in _candidates(contest, seed)]
    best = max(trials, key=lambda trial: (trial.figures.f1 or 0) - trial.candidate.handicap)
    reads = [reference(fleet.layout.score), *best.candidate.reads]
    if best.candidate.learner is not None:
        model.stages += contest.stages(best.candidate, contest.rows, contest.faulty, "fault")
        reads[1:] = ["fault[1]"]
    kinds = np.unique(classes[contest.faulty])
    model.outputs, model.classes = {"score": rule.reads}, [names[0], *(names[kind] for kind in kinds)]
    model.summary["chosen"] = best.candidate.name
    model.summary["trials"] = {trial.candidate.name: list(trial.figures) for trial in trials}
    model.summary["trials"]["always alarm"] = list(contest.judge.performance(np.ones(len(classes), bool)))
    model.summary["events"] = contest.judge.events
    if len(kinds) > 1:
        namer, model.summary["kinds_named"] = contest.namer(seed)
        model.stages += contest.stages(namer, contest.faulty, classes, "kinds")
        model.outputs["label"] = f"verdict[{verdict.LABEL}]"
        rule.details["kind"], rule.message = f"verdict[{verdict.KIND}]", f"$kind: {rule.message}"
        rule.words["kind"] = model.classes
        reads.append("kinds")
    model.stages.append(
        StageSpec(kind="verdict", reads=reads, writes="verdict", settings=to_builtins(best.scale))
    )


def _traced(stage: StageSpec) -> StageSpec:
    return structs.replace(stage, settings=stage.settings | {"traced": True})


class OneFeature(LogisticRegression):  # type: ignore[misc]
    """Logistic regression on the most telling of the standardised features, which no other can mislead."""

    def fit(self, features: Floats, truth: Mask) -> "OneFeature":
        telling = np.abs((truth - truth.mean()) @ features).argmax()
        super().fit(features[:, [telling]], truth)
        self.coef_: Floats = self.coef_ * (np.arange(features.shape[1]) == telling)
        return self


def _trees(seed: int) -> Any:
    return HistGradientBoostingClassifier(
        max_iter=60, max_depth=4, max_bins=64, max_features=0.3, early_stopping=False, random_state=seed
    )


def _candidates(contest: "Contest", seed: int) -> Iterator[Candidate]:
    layout, levels = contest.fleet.layout, contest.levels
    yield Candidate("the detectors' own score", [reference(layout.score)])
    yield Candidate("movement of all the signals", [f"bank[{layout.joint.start + bank.STIR}]"])
    yield Candidate("scatter of all the signals", [f"bank[{layout.joint.start + bank.SCATTER}]"])
    yield Candidate("the level of one signal", [levels], OneFeature())
    yield Candidate("logistic regression on levels", [levels], LINEAR)
    yield Candidate("logistic regression on levels and checks", contest.everything, LINEAR, 2 * AS_GOOD)
    yield Candidate("boosted trees on levels and checks", contest.everything, _trees(seed), 4 * AS_GOOD)


def _learn(candidate: Candidate, features: Floats, target: Mask | Indices, writes: str) -> list[StageSpec]:
    """Stages that write each class's probability."""
    scaling = standardise(features, candidate.reads, f"{writes} features", BOUND)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = clone(candidate.learner).fit(np.nan_to_num(apply(scaling, features)), target)
    return [scaling, convert(fitted, [scaling.writes], writes)]


class Contest:
    """The labelled rows, in folds. A fold's checks come from detectors fitted to the other folds."""

    def __init__(self, model: Model, fleet: Fleet, classes: Indices, between: float | None) -> None:
        self.fleet, self._model, self._classes, self._between = fleet, model, classes, between
        layout, recording = fleet.layout, fleet.recording
        self.levels, checks = (
            reference(layout.levels),
            [*map(reference, (layout.score, layout.blame, layout.joint))],
        )
        self.everything = [self.levels, *checks]
        bare = structs.replace(model, alarms=[], outputs={})
        self.features = replay(bare, recording, self.everything).kept
        self.rows = (classes != UNKNOWN) & ~np.isnan(self.features[checks[0]][:, 0])
        self.faulty = self.rows & (classes > NORMAL)
        if not self.faulty.any():
            raise TuyereError(
                "no labelled fault could be scored; a device needs normal rows to compare it with"
            )
        fold = (fleet.position(self.rows) * FOLDS).astype(int)
        self._folds = [fold == number for number in range(FOLDS)]
        for number, held in enumerate(self._folds, 1):
            log.info("Validating on block %d of %d.", number, FOLDS)
            try:
                stage = fleet.fit((classes == NORMAL) & ~held, classes != UNKNOWN).stage
            except TuyereError:  # this block has nearly all the normal rows
                continue
            kept = replay(
                structs.replace(bare, stages=[*bare.stages[:-1], _traced(stage)]), recording, checks
            ).kept
            for name, values in kept.items():
                self.features[name][held] = values[held]
        for check in (bank.STIR, bank.SCATTER):
            self.features[f"bank[{layout.joint.start + check}]"] = self.features[checks[-1]][:, [check]]
        self.judge = GroundTruth(recording, self.rows, self.faulty, fleet.period)

    def stages(
        self, candidate: Candidate, rows: Mask, target: Mask | Indices, writes: str
    ) -> list[StageSpec]:
        (stages,) = run_jobs(
            _learn, [(candidate, *self._examples(candidate, rows, target), writes)], "models"
        )
        return stages

    def _examples(self, candidate: Candidate, rows: Mask, target: Mask | Indices) -> tuple[Floats, Any]:
        width = sum(self.features[name].shape[1] for name in candidate.reads)
        stride = 1 + int(rows.sum()) * width // MOST_CELLS
        chosen = np.concatenate(
            [np.flatnonzero(rows & (target == each))[::stride] for each in np.unique(target[rows])]
        )
        return self._matrix(candidate, chosen), target[chosen]

    def trial(self, candidate: Candidate) -> Trial:
        if learns := candidate.learner is not None:
            strength, usual = self._left_out(candidate, self.rows, self.faulty, 2)[:, 1], 0.0
        else:
            strength = self.features[candidate.reads[0]][:, 0]
            usual = float(np.median(np.nan_to_num(strength[self.rows & ~self.faulty])))
        for threshold in _thresholds(strength[self.rows], self.faulty[self.rows], usual, learns):
            scale = Scale(usual, threshold)
            figures = self.judge.performance(self._alarms(scale.score(strength), self._model.alarms[0]))
            if not self._between or figures.false_alarms <= self.judge.normal_seconds / self._between:
                break
        return Trial(candidate, scale, figures)

    def namer(self, seed: int) -> tuple[Candidate, float]:
        """What tells kinds of fault apart, and the share of faulty rows left out that it names rightly."""
        shares = []
        for candidate in (Candidate("", self.everything, learner) for learner in (LINEAR, _trees(seed))):
            chances = self._left_out(candidate, self.faulty, self._classes, self._classes.max() + 1)
            shares.append((candidate, float((chances.argmax(axis=1) == self._classes)[self.faulty].mean())))
        return max(shares, key=lambda each: each[1])

    def _left_out(self, candidate: Candidate, rows: Mask, target: Mask | Indices, classes: int) -> Floats:
        """Each class's probability, by a learner that did not see the row's fold."""
        chances = np.full((len(rows), classes), np.nan)
        chances[rows] = 0
        folds = []
        for held in (fold for fold in self._folds if (fold & rows).any()):
            seen, asked = np.unique(target[rows & ~held]).astype(int), np.flatnonzero(rows & held)
            chances[asked[:, None], seen] = 1
            if len(seen) > 1:
                folds.append((rows & ~held, seen, asked))
        jobs = ((candidate, *self._examples(candidate, others, target), "") for others, _, _ in folds)
        for (_, seen, asked), (scaling, learnt) in zip(folds, run_jobs(_learn, jobs, "models"), strict=True):
            chances[asked[:, None], seen] = apply(learnt, apply(scaling, self._matrix(candidate, asked)))
        return chances

    def _matrix(self, candidate: Candidate, rows: Any) -> Floats:
        return np.hstack([self.features[name][rows] for name in candidate.reads])

    def _alarms(self, score: Floats, rule: AlarmRule) -> Mask:
        """By the gateway's own delay and deadband."""
        rule = structs.replace(rule, reads="inputs", details={}, explanation=None)
        model = Model(task="", inputs=[Input(name="score")], timing=self._model.timing, alarms=[rule])
        scores = replace(self.fleet.recording, names=["score"], values=score[:, None])
        return in_alarm(scores, replay(model, scores))


def _thresholds(strength: Floats, truth: Mask, usual: float, is_probability: bool) -> list[float]:
    """The middle one of those with the best F1, and then ever stricter ones."""
    above = strength[strength > usual + 1e-9]
    if not len(above):
        return [usual + 1]
    tried = (
        np.linspace(0.02, 0.98, 49) if is_probability else np.quantile(above, np.linspace(0, 1, THRESHOLDS))
    )
    found = np.array([f1(truth, strength > threshold) for threshold in tried])
    good = tried[found >= found.max() - AS_GOOD]
    best = good[np.abs(good - (0.5 if is_probability else np.median(good))).argmin()]
    stricter = np.quantile(np.append(above[above > best], best), [0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1])
    return [float(best), *stricter.tolist()]
