"""A weighted average of candidates, chosen by cross-validation and then fitted as stages.

Every candidate predicts the rows that each fold holds back. Ensemble selection, after Caruana, then adds ten
times over the candidate that most improves the average so far, and a candidate's weight is how often it was
added. Those with a weight are fitted again, to all rows.
"""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tuyere.block import Floats, RowNumbers
from tuyere.model import StageSpec
from tuyere.stages import Columns
from tuyere.stages.predictors.linear import linear_spec
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.search import Candidate, Trial, best, cross_validate
from tuyere_trainer.recipes.predictors import apply, estimator_spec, standardiser
from tuyere_trainer.recipes.regression.problem import Predictions, Problem

Reads = Sequence[Columns]

SHRINKAGE = 0.02  # a ridge penalty for each row, which keeps correlated features from cancelling each other
BOUND = 8.0  # deviations; an outlier can push a linear model or a network no further
ROUNDS = 10
WORTH_A_MEMBER = 0.002  # the share of the error that one more model must remove
WORTH_WORKERS = 200_000  # cells times fits; less is done before other processes have started


@dataclass(frozen=True)
class Regressor(Candidate):
    """Its estimator is fitted to a standardised target, and by default reads all the problem's features."""

    family: str = ""  # shared by variants of one model; by default, the name that it is made with
    standardise: bool = True  # the features, and fill their gaps
    copies: int = 1  # fitted with different seeds, and averaged
    validate_one_copy: bool = False  # they differ so little that one stands for all on held-back rows
    most_rows: int | None = None  # beyond this, it is fitted to a random sample
    sqrt_target: bool = False  # which suits a target with a long upper tail
    on_linear_residuals: bool = False  # so that it extrapolates; needs `standardise`

    def __post_init__(self) -> None:
        object.__setattr__(self, "family", self.family or self.name)


# The kinds of candidate. Further keywords go to scikit-learn, which is slow to import.
def linear(name: str = "linear", reads: Reads = (), alpha: float | None = None) -> Regressor:
    from sklearn.linear_model import Ridge, RidgeCV

    return Regressor(name, RidgeCV(np.logspace(-4, 4, 9)) if alpha is None else Ridge(alpha), reads)


def network(
    name: str = "network", reads: Reads = (), copies: int = 1, most_rows: int = 30_000, **how: Any
) -> Regressor:
    from sklearn.neural_network import MLPRegressor

    usual = {"hidden_layer_sizes": (32,), "alpha": 0.1, "learning_rate_init": 0.003, "max_iter": 60}
    return Regressor(name, MLPRegressor(**usual | how), reads, copies=copies, most_rows=most_rows)


def boosted(**how: Any) -> Regressor:
    from sklearn.ensemble import HistGradientBoostingRegressor

    usual = {"max_iter": 200, "learning_rate": 0.05, "max_leaf_nodes": 15, "max_features": 0.5}
    estimator = HistGradientBoostingRegressor(early_stopping=False, **usual | how)
    return Regressor("boosted trees", estimator, standardise=False, most_rows=200_000)


def forest(name: str = "forest", reads: Reads = (), most_rows: int = 30_000, **how: Any) -> Regressor:
    from sklearn.ensemble import ExtraTreesRegressor

    usual = {"n_estimators": 60, "min_samples_leaf": 3, "max_features": 0.5, "max_leaf_nodes": 512}
    # Standardised, because these trees are fitted in single precision, which would blur a totaliser.
    return Regressor(name, ExtraTreesRegressor(**usual | how), reads, most_rows=most_rows)


@dataclass(frozen=True)
class Ensemble:
    """Predictions have an entry for each row, which is NaN where no fold tests it."""

    problem: Problem
    candidates: Sequence[Regressor]
    predictions: Predictions
    weights: Mapping[str, float]  # of the candidates in the average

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


class Fit(NamedTuple):
    """The arguments of `_fit`."""

    candidate: Regressor
    seed: int
    features: Floats
    target: Floats
    weights: Floats | None
    train: RowNumbers
    test: RowNumbers | None


def predict_held_back(problem: Problem, candidates: Sequence[Regressor]) -> dict[str, Floats]:
    plan, heavy = _plan(problem, candidates, range(len(problem.folds)))
    held_back = cross_validate(_fit, plan.values(), problem.folds, len(problem.target), heavy)
    return dict(zip(plan, held_back, strict=True))


def select_ensemble(problem: Problem, candidates: Sequence[Regressor]) -> Ensemble:
    predictions = predict_held_back(problem, candidates)
    return Ensemble(problem, candidates, predictions, select_weights(problem, predictions))


def select_weights(problem: Problem, predictions: Predictions) -> dict[str, float]:
    chosen: list[str] = []
    total = np.zeros(len(problem.target))
    for count in range(1, ROUNDS + 1):
        trials = []
        for name, predicted in predictions.items():
            handicap = 1 if name in chosen else 1 + WORTH_A_MEMBER
            trials.append(Trial(name, handicap * problem.error((total + predicted) / count)))
        chosen.append(best(trials).candidate)
        total += predictions[chosen[-1]]
    return {name: chosen.count(name) / ROUNDS for name in dict.fromkeys(chosen)}


def add_ensemble(builder: ModelBuilder, ensemble: Ensemble, writes: str = "predicted") -> Columns:
    """Fits its members to all rows, and gives the column of their average."""
    problem = ensemble.problem
    chosen = [candidate for candidate in ensemble.candidates if candidate.name in ensemble.weights]
    plan, heavy = _plan(problem, chosen, [None])
    fits = [fit for (copies,) in plan.values() for fit in copies]
    fitted = list(run_jobs(_fit, fits, "final models", heavy=heavy))

    standardised = dict.fromkeys(_reads(problem, each) for each in chosen if each.standardise)
    scaled = {
        reads: builder.add(_scaler(problem.matrix(reads)), *reads, writes=f"{writes}.scaled{j}")
        for j, reads in enumerate(standardised)
    }
    scale = TargetScale.of(problem.target, sqrt=False)
    terms: dict[Columns, float] = {}  # of the average, with their weights
    roots: dict[tuple[Columns, ...], float] = {}  # sums that are yet to be squared, likewise
    numbers = itertools.count()
    for (candidate, *_), estimators in zip(fits, fitted, strict=True):
        reads = _reads(problem, candidate)
        if candidate.standardise:
            reads = (scaled[reads],)
        parts = tuple(
            builder.add(estimator_spec(each), *reads, writes=f"{writes}.member{next(numbers)}")
            for each in estimators
        )
        weight = ensemble.weights[candidate.name] / candidate.copies
        if candidate.sqrt_target:
            roots[parts] = weight
        else:
            terms |= dict.fromkeys(parts, weight * scale.spread)

    columns = list(terms)
    root = TargetScale.of(problem.target, sqrt=True)
    if roots:
        sums = np.repeat(np.eye(len(roots)), [len(parts) for parts in roots], axis=1)
        squares = linear_spec(root.spread * sums, root.centre, "square")
        columns.append(builder.add(squares, *itertools.chain(*roots), writes=f"{writes}.squared"))
    of_roots = sum(roots.values())
    bias = root.origin * of_roots + scale.centre * (1 - of_roots)
    return builder.add(linear_spec([[*terms.values(), *roots.values()]], bias), *columns, writes=writes)


def _reads(problem: Problem, candidate: Regressor) -> tuple[Columns, ...]:
    return tuple(candidate.reads or problem.features)


def _scaler(features: Floats) -> StageSpec:
    reach = np.nanmax(np.abs(apply(standardiser(features), features)), initial=0)
    return standardiser(features, max(BOUND, min(float(reach), 4 * BOUND)))


def _plan(
    problem: Problem, candidates: Sequence[Regressor], folds: Sequence[int | None]
) -> tuple[dict[str, list[list[Fit]]], bool]:
    """The fits by candidate, fold and copy, and whether they are worth workers. The fold None is all rows."""

    @cache
    def matrix(reads: tuple[Columns, ...], standardise: bool, fold: int | None) -> Floats:
        raw = problem.matrix(reads, fold)
        return np.nan_to_num(apply(_scaler(raw), raw)) if standardise else raw

    def fits(candidate: Regressor, fold: int | None) -> list[Fit]:
        train, test = (np.arange(len(problem.target)), None) if fold is None else problem.folds[fold]
        own = fold if problem.fold_features else None
        features = matrix(_reads(problem, candidate), candidate.standardise, own)
        copies = 1 if fold is not None and candidate.validate_one_copy else candidate.copies
        made = []
        for seed in range(problem.seed, problem.seed + copies):
            rows = train
            if candidate.most_rows and len(train) > candidate.most_rows:
                rows = np.sort(np.random.default_rng(seed).choice(train, candidate.most_rows, False))
            weights = None if problem.weights is None else problem.weights_of(rows)
            made.append(Fit(candidate, seed, features, problem.target, weights, rows, test))
        return made

    plan = {candidate.name: [fits(candidate, fold) for fold in folds] for candidate in candidates}
    every = [fit for by_fold in plan.values() for copies in by_fold for fit in copies]
    return plan, sum(len(fit.train) * fit.features.shape[1] for fit in every) > WORTH_WORKERS


def _fit(*arguments: Any) -> Any:
    """The predictions for the test rows or, with none, the estimators whose sum is the model."""
    from sklearn import clone, config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import Ridge

    candidate, seed, features, target, weights, train, test = Fit(*arguments)
    estimator = clone(candidate.estimator)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    summed = [Ridge(SHRINKAGE * len(train)), estimator] if candidate.on_linear_residuals else [estimator]
    scale = TargetScale.of(target, candidate.sqrt_target)
    residuals = scale.transform(target[train])
    weighting = {} if weights is None else {"sample_weight": weights}
    known = features[train]
    known[:, np.isnan(known).all(axis=0)] = 0  # boosting cannot bin an empty column
    with config_context(skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for each in summed:
            each.fit(known, residuals, **weighting)
            if each is not estimator:
                residuals = residuals - each.predict(known)
    if test is None:
        return summed
    return scale.invert(np.sum([each.predict(features[test]) for each in summed], axis=0))
