"""`--label`: known faults choose the features, the model and the threshold, on blocks of time left out.

The candidates run from the detector's own score to boosted trees on its levels and contributions. Each gives
a fault's strength, which a threshold scales to a score. The best F1 wins, less a handicap for a freer model.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from tuyere.block import Floats, Indices, Mask, RowNumbers
from tuyere.errors import TuyereError
from tuyere.model import AlarmRule, Input, Model, StageSpec
from tuyere.stages import Columns
from tuyere.stages.detector.profile import Detector, DetectorColumns
from tuyere.stages.detector.verdict import Scale, verdict_spec
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.findings import HeldBack, Status, emit
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.modelling.search import Candidate, Trial, best, cross_validate
from tuyere_trainer.modelling.splits import Split
from tuyere_trainer.recipes.anomaly.fleet import FleetFitter
from tuyere_trainer.recipes.anomaly.labels import NORMAL, UNKNOWN
from tuyere_trainer.recipes.anomaly.performance import GroundTruth, f1, in_alarm
from tuyere_trainer.recipes.anomaly.summary import AnomalySummary
from tuyere_trainer.recipes.predictors import apply, estimator_spec, standardiser
from tuyere_trainer.replaying import replay

MOST_CELLS = 2_000_000  # that a learner is fitted to
BOUND = 8.0  # deviations, so that one wild reading cannot outvote the rest
DEADBAND = 0.1
AS_GOOD = 0.005  # F1s this close cannot be told apart
THRESHOLDS = 200
LINEAR = LogisticRegression(max_iter=300)


@dataclass(frozen=True)
class Classifier(Candidate):
    """Without an estimator, its only feature is compared with a threshold."""

    handicap: float = 0.0  # in F1: a freer model has more ways to look good by chance


class OneFeature(LogisticRegression):  # type: ignore[misc]
    """Logistic regression on the most telling of the standardised features, which no other can mislead."""

    def fit(self, features: Floats, truth: Mask) -> "OneFeature":
        telling = np.abs((truth - truth.mean()) @ features).argmax()
        super().fit(features[:, [telling]], truth)
        self.coef_: Floats = self.coef_ * (np.arange(features.shape[1]) == telling)
        return self


def _features(written: DetectorColumns) -> list[Columns]:
    joint = written.pooled["joint"]
    return [
        written.charted["level"],
        written.pooled["score"],
        written.charted["contribution"],
        joint["mean_jump"],
        joint["sum_of_squares"],
    ]


def add_classifier(
    builder: ModelBuilder, validation: "CrossValidation", names: list[str], between: float | None, seed: int
) -> None:
    """Finishes a model that ends with the detector, and whose first alarm is `anomaly`.

    `between` is the least number of seconds between false alarms, if the user set one.
    """
    model = builder.model
    rule = model.alarms[0]
    rule.deadband = min(rule.deadband, DEADBAND)
    rule.off_rows = 1
    levels, score, _, mean_jump, sum_of_squares = everything = list(validation.features)
    trees = HistGradientBoostingClassifier(
        max_iter=60, max_depth=4, max_bins=64, max_features=0.3, early_stopping=False, random_state=seed
    )
    candidates = [
        Classifier("the detectors' own score", None, [score]),
        Classifier("movement of all the signals", None, [mean_jump]),
        Classifier("scatter of all the signals", None, [sum_of_squares]),
        Classifier("the level of one signal", OneFeature(), [levels]),
        Classifier("logistic regression on levels", LINEAR, [levels]),
        Classifier("logistic regression on levels and checks", LINEAR, everything, 2 * AS_GOOD),
        Classifier("boosted trees on levels and checks", trees, everything, 4 * AS_GOOD),
    ]
    trials = [validation.trial(candidate, rule, between) for candidate in candidates]
    winner = best(trials)
    chosen = winner.candidate
    scale, figures = winner.details
    always = validation.truth.performance(np.ones(len(validation.rows), bool))
    emit(HeldBack("F1", figures.f1, "always alarm", always.f1))
    summary = AnomalySummary(chosen=chosen.name, events=validation.truth.events)
    summary.trials = {trial.candidate.name: trial.details[1] for trial in trials} | {"always alarm": always}

    evidence = [score, chosen.reads[0]]
    if chosen.estimator is not None:
        evidence[1] = validation.add(builder, chosen, validation.rows, validation.faulty, "fault")[1]
    kinds = np.unique(validation.classes[validation.faulty])
    model.classes = [names[0], *(names[kind] for kind in kinds)]
    if len(kinds) > 1:
        namer = best(map(validation.naming_trial, candidates[-2:]))
        summary.kinds_named = namer.details
        evidence.append(
            validation.add(builder, namer.candidate, validation.faulty, validation.classes, "kinds")
        )
    verdict = builder.add(verdict_spec(scale), *evidence)
    model.outputs["score"] = rule.reads = str(verdict["score"])
    if len(kinds) > 1:
        model.outputs["label"] = str(verdict["label"])
        rule.message = f"$kind: {rule.message}"
        rule.details["kind"] = str(verdict["kind"])
        rule.words["kind"] = model.classes
    summary.store(model)


def _learn(estimator: Any, features: Floats, target: Indices) -> tuple[StageSpec, StageSpec]:
    """Two stages that together write each class's probability."""
    scaling = standardiser(features, BOUND)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = clone(estimator).fit(np.nan_to_num(apply(scaling, features)), target)
    return scaling, estimator_spec(fitted)


def _predict(estimator: Any, features: Floats, target: Indices, asked: Floats, classes: int) -> Floats:
    seen = np.unique(target).astype(int)
    probabilities = np.zeros((len(asked), classes))
    probabilities[:, seen] = 1
    if len(seen) > 1:
        scaling, learnt = _learn(estimator, features, target)
        probabilities[:, seen] = apply(learnt, apply(scaling, asked))
    return probabilities


class CrossValidation:
    """The labelled rows, in folds. But for the levels, a fold's features come from a fit to the others.

    `before` builds the model up to the detector.
    """

    def __init__(
        self, before: ModelBuilder, fleet: FleetFitter, detector: Detector, classes: Indices
    ) -> None:
        self._before = before
        self._fleet = fleet
        self.classes = classes
        self.features = self._replay(detector)
        _, score, *_ = self.features.values()
        self.rows = (classes != UNKNOWN) & ~np.isnan(score[:, 0])
        self.faulty = self.rows & (classes > NORMAL)
        if not self.faulty.any():
            raise TuyereError(
                "no labelled fault could be scored; a device needs normal rows to compare it with"
            )
        self.truth = GroundTruth(fleet.recording, self.rows, self.faulty, fleet.period)
        self._folds = Split.within(fleet.recording.device, self.rows).folds()
        for number, fold in enumerate(self._folds, 1):
            emit(Status(f"Validating on block {number} of {len(self._folds)}."))
            normal = classes == NORMAL
            normal[fold.test] = False
            try:
                detector, _ = fleet.fit(normal, classes != UNKNOWN)
            except TuyereError:  # this block has nearly all the normal rows
                continue
            _, *pairs = zip(self.features.values(), self._replay(detector).values(), strict=True)
            for values, held_out in pairs:
                values[fold.test] = held_out[fold.test]

    def _replay(self, detector: Detector) -> dict[Columns, Floats]:
        builder = self._before.branch()
        written = detector.add_to(builder, self._fleet.watched.columns)
        return replay(builder.model, self._fleet.recording, _features(written)).kept

    def add(self, builder: ModelBuilder, chosen: Candidate, rows: Mask, target: Any, writes: str) -> Columns:
        """Fits it to all these rows, and gives the columns of its probabilities."""
        job = chosen.estimator, *self._examples(chosen, rows, target)
        ((scaling, learnt),) = run_jobs(_learn, [job], "models")
        return builder.add(
            learnt, builder.add(scaling, *chosen.reads, writes=f"{writes} features"), writes=writes
        )

    def trial(self, candidate: Classifier, rule: AlarmRule, between: float | None) -> Trial[Classifier]:
        """Its details are the scale that it needs, and its performance with that."""
        learns = candidate.estimator is not None
        if learns:
            strength = self._out_of_fold(candidate, self.rows, self.faulty, 2)[:, 1]
            usual = 0.0
        else:
            strength = self.features[candidate.reads[0]][:, 0]
            usual = float(np.median(np.nan_to_num(strength[self.rows & ~self.faulty])))
        for threshold in _thresholds(strength[self.rows], self.faulty[self.rows], usual, learns):
            scale = Scale(usual, threshold)
            figures = self.truth.performance(self._alarms(scale.score(strength), rule))
            if not between or figures.false_alarms <= self.truth.normal_seconds / between:
                break
        return Trial(candidate, candidate.handicap - (figures.f1 or 0), (scale, figures))

    def naming_trial(self, candidate: Classifier) -> Trial[Classifier]:
        """Its details are the share of faulty rows whose kind it names rightly."""
        probabilities = self._out_of_fold(candidate, self.faulty, self.classes, self.classes.max() + 1)
        right = float((probabilities.argmax(axis=1) == self.classes)[self.faulty].mean())
        return Trial(candidate, -right, right)

    def _out_of_fold(self, candidate: Candidate, rows: Mask, target: Any, classes: int) -> Floats:
        """Each class's probability, by a learner that did not see the row's fold."""
        folds = [fold.among(rows) for fold in self._folds if rows[fold.test].any()]
        plan = []
        for train, test in folds:
            examples = self._examples(candidate, train, target)
            plan.append([(candidate.estimator, *examples, self._matrix(candidate, test), classes)])
        return cross_validate(_predict, [plan], folds, len(rows))[0]

    def _examples(self, candidate: Candidate, rows: Mask | RowNumbers, target: Any) -> tuple[Floats, Any]:
        """Each class is thinned alike, if there are too many."""
        by_class = Groups(target, rows)
        stride = 1 + len(by_class.order) * sum(columns.count for columns in candidate.reads) // MOST_CELLS
        chosen = by_class.order[by_class.rank % stride == 0]
        return self._matrix(candidate, chosen), target[chosen]

    def _matrix(self, candidate: Candidate, rows: RowNumbers) -> Floats:
        return np.hstack([self.features[columns][rows] for columns in candidate.reads])

    def _alarms(self, score: Floats, rule: AlarmRule) -> Mask:
        """By the gateway's own delay and deadband."""
        rule = structs.replace(rule, reads="inputs", details={}, explanation=None)
        model = Model(task="", inputs=[Input(name="score")], timing=self._before.model.timing, alarms=[rule])
        scores = replace(self._fleet.recording, names=["score"], values=score[:, None])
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
    middle = good[np.abs(good - (0.5 if is_probability else np.median(good))).argmin()]
    stricter = np.quantile(np.append(above[above > middle], middle), [0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1])
    return [float(middle), *stricter.tolist()]
