"""A weighted average of candidates, chosen by cross-validation and then fitted as stages.

Every candidate predicts the rows that each fold holds back. Ensemble selection, after Caruana, then adds ten
times over the candidate that most improves the average so far, and a candidate's weight is how often it was
added. Those with a weight are fitted again, to all rows.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import InitVar, dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.recipes.predictors import apply, average, convert, standardise
from tuyere_trainer.recipes.regression.candidates import SHRINKAGE, Candidate
from tuyere_trainer.recipes.regression.problem import Problem, Rows

BOUND = 8.0  # deviations; an outlier can push a linear model or a network no further
ROUNDS = 10
WORTH_A_MEMBER = 0.002  # the share of the error that one more model must remove
WORTH_WORKERS = 200_000  # cells times fits; less is done before other processes have started


@dataclass(frozen=True)
class Ensemble:
    """Predictions have an entry for each row, which is NaN where no fold tests it."""

    candidates: Sequence[Candidate]
    predictions: Mapping[str, Floats]  # by candidate
    weights: Mapping[str, float]  # of the candidates in the average
    shares: InitVar[Any] = None  # TEMPORARY

    def __post_init__(self, shares: Any) -> None:  # TEMPORARY
        object.__setattr__(self, "weights", shares or self.weights)  # TEMPORARY

    @property
    def predicted(self) -> Floats:
        return np.asarray(sum(weight * self.predictions[name] for name, weight in self.weights.items()))


class TargetScale(NamedTuple):
    """Standardises the target or, with `sqrt`, the square root of its height above `origin`."""

    sqrt: bool
    origin: float
    centre: float
    spread: float

    @classmethod
    def of(cls, target: Floats, sqrt: bool) -> "TargetScale":
        origin = float(target.min() - 0.05 * target.std())
        values = np.sqrt(target - origin) if sqrt else target
        return cls(sqrt, origin, float(values.mean()), float(values.std()) or 1.0)

    def transform(self, target: Floats) -> Floats:
        values = np.sqrt(target - self.origin) if self.sqrt else target
        return (values - self.centre) / self.spread

    def invert(self, fitted: Floats) -> Floats:
        values = fitted * self.spread + self.centre
        return np.maximum(values, 0) ** 2 + self.origin if self.sqrt else values


def cross_validate(
    problem: Problem, candidates: Sequence[Candidate], previous: Ensemble | None = None
) -> Ensemble:
    """The candidates of a `previous` ensemble of the same rows compete too, and are not fitted again."""
    predictions = {candidate.name: np.full(len(problem.target), np.nan) for candidate in candidates}
    for predicted in predictions.values():
        predicted[problem.tested] = 0
    for candidate, test, predicted in _fit_all(problem, candidates, held_back=True):
        predictions[candidate.name][test] += predicted / _copies(candidate, held_back=True)
    if previous:
        candidates = [*previous.candidates, *candidates]
        predictions = {**previous.predictions, **predictions}
    return Ensemble(candidates, predictions, select_weights(problem, predictions))


def select_weights(problem: Problem, predictions: Mapping[str, Floats]) -> dict[str, float]:
    chosen: list[str] = []
    total = np.zeros(len(problem.target))
    for count in range(1, ROUNDS + 1):
        errors = {
            name: problem.error((total + predicted) / count) * (1 if name in chosen else 1 + WORTH_A_MEMBER)
            for name, predicted in predictions.items()
        }
        chosen.append(min(errors, key=lambda name: np.nan_to_num(errors[name], nan=np.inf)))
        total += predictions[chosen[-1]]
    return {name: chosen.count(name) / ROUNDS for name in dict.fromkeys(chosen)}


def fit_stages(problem: Problem, ensemble: Ensemble, writes: str = "predicted") -> list[StageSpec]:
    """Fit the average to all rows. The last of the stages writes the prediction, as one column."""
    chosen = [candidate for candidate in ensemble.candidates if candidate.name in ensemble.weights]
    scalers: dict[tuple[str, ...], StageSpec] = {}
    stages: list[StageSpec] = []
    plain: list[tuple[float, list[str]]] = []  # for each member: its weight, and the stages whose sum it is
    rooted = plain.copy()
    for candidate, _, estimators in _fit_all(problem, chosen, held_back=False):
        reads = _reads(problem, candidate)
        if candidate.standardise:
            if reads not in scalers:
                scalers[reads] = _scaler(problem.matrix(reads), reads, f"{writes}.scaled{len(scalers)}")
            reads = (scalers[reads].writes,)
        parts = [
            convert(each, reads, f"{writes}.member{j}") for j, each in enumerate(estimators, len(stages))
        ]
        stages += parts
        weight = ensemble.weights[candidate.name] / candidate.copies
        members = rooted if candidate.sqrt_target else plain
        members.append((weight, [part.writes for part in parts]))
    scale = TargetScale.of(problem.target, sqrt=False)
    root = TargetScale.of(problem.target, sqrt=True)
    names = [name for _, own in plain for name in own]
    weights = [weight * scale.spread for weight, own in plain for _ in own]
    if rooted:
        stages.append(_squaring([own for _, own in rooted], root, f"{writes}.squared"))
        names.append(stages[-1].writes)
        weights += [weight for weight, _ in rooted]
    last = average(names, weights, writes)
    rooted_weight = sum(weight for weight, _ in rooted)
    last.arrays["bias"] += root.origin * rooted_weight + scale.centre * (1 - rooted_weight)
    return [*scalers.values(), *stages, last]


def _squaring(members: Sequence[Sequence[str]], root: TargetScale, writes: str) -> StageSpec:
    sums = np.repeat(np.eye(len(members)), [len(own) for own in members], axis=1)
    arrays = {"weights": root.spread * sums, "bias": np.full(len(members), root.centre)}
    reads = [name for own in members for name in own]
    return StageSpec(kind="linear", reads=reads, writes=writes, settings={"link": "square"}, arrays=arrays)


def _copies(candidate: Candidate, held_back: bool) -> int:
    return 1 if held_back and candidate.validate_one_copy else candidate.copies


def _reads(problem: Problem, candidate: Candidate) -> tuple[str, ...]:
    return tuple(candidate.reads or problem.features)


def _scaler(features: Floats, reads: Sequence[str], writes: str) -> StageSpec:
    spec = standardise(features, reads, writes)
    reach = np.nanmax(np.abs(apply(spec, features)), initial=0)
    spec.settings["bound"] = max(BOUND, min(float(reach), 4 * BOUND))
    return spec


def _fit_all(
    problem: Problem, candidates: Sequence[Candidate], held_back: bool
) -> Iterator[tuple[Candidate, Rows | None, Any]]:
    """For each copy of each candidate: its predictions for each fold, or else its estimators of all rows."""

    @cache
    def matrix(reads: tuple[str, ...], standardised: bool, fold: int | None) -> Floats:
        raw = problem.matrix(reads, fold)
        return np.nan_to_num(apply(_scaler(raw, reads, "scaled"), raw)) if standardised else raw

    everything = [(np.arange(len(problem.target)), None)]
    labels = []
    jobs = []
    cells = 0
    for candidate in candidates:
        for fold, (train, test) in enumerate(problem.folds if held_back else everything):
            own = fold if held_back and problem.fold_features else None
            features = matrix(_reads(problem, candidate), candidate.standardise, own)
            for seed in range(problem.seed, problem.seed + _copies(candidate, held_back)):
                rows = train
                if candidate.most_rows and len(train) > candidate.most_rows:
                    rows = np.sort(np.random.default_rng(seed).choice(train, candidate.most_rows, False))
                weights = None if problem.weights is None else problem.weights_of(rows)
                labels.append((candidate, test))
                jobs.append((candidate, seed, features, problem.target, weights, rows, test))
                cells += len(rows) * features.shape[1]
    what = "models on held-back rows" if held_back else "final models"
    results = run_jobs(_fit, jobs, what, heavy=cells > WORTH_WORKERS and len(jobs) > 1)
    return ((*label, result) for label, result in zip(labels, results, strict=True))


def _fit(
    candidate: Candidate,
    seed: int,
    features: Floats,
    target: Floats,
    weights: Floats | None,
    train: Rows,
    test: Rows | None,
) -> Any:
    from sklearn import clone, config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import Ridge

    estimator = clone(candidate.estimator)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    summed = [Ridge(SHRINKAGE * len(train)), estimator] if candidate.on_linear_residuals else [estimator]
    scale = TargetScale.of(target, candidate.sqrt_target)
    residuals = scale.transform(target[train])
    known = features[train]
    known[:, np.isnan(known).all(axis=0)] = 0  # boosting cannot bin an empty column
    with config_context(skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for each in summed:
            each.fit(known, residuals, **{} if weights is None else {"sample_weight": weights})
            if each is not estimator:
                residuals = residuals - each.predict(known)
    if test is None:
        return summed
    return scale.invert(np.sum([each.predict(features[test]) for each in summed], axis=0))
