"""The rows that an end-point model learns from, and what it should say at each."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.model import Model
from tuyere_trainer.recipes.endpoint.batches import Batches
from tuyere_trainer.recipes.endpoint.boundaries import Marked
from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.recipes.endpoint.signals import Signals
from tuyere_trainer.recipes.regression import Problem, folds_by_group
from tuyere_trainer.recipes.regression.outliers import is_outlier, without_outliers
from tuyere_trainer.recipes.regression.problem import Mask
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

log = logging.getLogger(__name__)

FEWEST_BATCHES, ENOUGH_BATCHES = 10, 30
MOST_ROWS = 12_000  # neighbouring rows of a batch say much the same
FEWEST_ROWS_A_BATCH, MOST_ROWS_AT_ALL = 12, 30_000
RARE = 0.2  # a wild reading in more of the batches is part of the process
SHORT = 0.1  # the quantile of lengths below which a batch at the table's edge is taken to be cut off


@dataclass(frozen=True)
class Examples:
    recording: Recording
    options: EndpointOptions
    batches: Batches
    outcomes: Floats  # for each batch: its length, or its end value
    whole: Mask  # the batches to learn from
    shortest: float  # see SHORT
    rows: Mask

    @property
    def lengths(self) -> Floats:
        return self.batches.lengths[self.whole]

    @property
    def elapsed(self) -> Floats:
        return self.batches.elapsed[self.rows]

    def kept(self, model: Model, references: Sequence[str], rows: Mask) -> dict[str, Floats]:
        """Only the stages up to those referred to are run."""
        wanted = {reference.partition("[")[0] for reference in references}
        count = max((k for k, stage in enumerate(model.stages, 1) if stage.writes in wanted), default=0)
        return replay(replace(model, stages=model.stages[:count]), self.recording, references, only=rows).kept

    def readings(self, model: Model, signals: Signals, rows: Mask | None = None) -> Floats:
        """At the rows learnt from, or at others."""
        return np.column_stack(
            [*self.kept(model, signals.reads, self.rows if rows is None else rows).values()]
        )

    def last_readings(self, model: Model, signals: Signals) -> Floats:
        """A row for each whole batch."""
        last = self.batches.last[self.whole]
        return self.readings(model, signals, np.isin(np.arange(len(self.rows)), last))[
            last.argsort().argsort()
        ]

    def problem(self, model: Model, references: Sequence[str]) -> Problem:
        """With these of the half-built model's columns as features. Each batch weighs the same."""
        number = self.batches.number[self.rows]
        return Problem(
            self.kept(model, references, self.rows),
            truth(self.batches, self.outcomes, self.options)[self.rows],
            folds_by_group(number),
            weights=1 / np.bincount(number)[number],
            loss="absolute",
            groups=number,
            drifts=self.options.marked,
            seed=self.options.seed,
        )


def outcomes_of(batches: Batches, recording: Recording, options: EndpointOptions) -> Floats:
    """Each batch's end value, or else its length."""
    return (
        batches.end_values(recording.columns([options.target])[:, 0]) if options.target else batches.lengths
    )


def truth(batches: Batches, outcomes: Floats, options: EndpointOptions) -> Floats:
    """What a perfect model would say at each row."""
    wanted = batches.each_row(outcomes)
    return wanted if options.target else np.minimum(wanted - batches.elapsed, options.horizon or np.inf)


def choose_examples(marked: Marked, recording: Recording, options: EndpointOptions) -> Examples:
    batches = marked.batches
    inner = batches.lengths[~batches.at_edge]
    shortest = float(np.quantile(inner, SHORT)) if len(inner) >= FEWEST_BATCHES // 2 else 0.0
    outcomes = outcomes_of(batches, recording, options)
    excluded = np.isin(np.arange(len(batches)), batches.number[batches.running & ~marked.allowed])
    faults = {
        "of which the table seems to hold only a part": batches.cut_off(shortest),
        "that --exclude or --when touches": excluded,
        f'with no value of "{options.target}"': np.isnan(outcomes),
        "that lasted no time": (batches.lengths == 0) & (not options.target),
    }
    usable = ~np.any([*faults.values()], axis=0)
    faults["whose outcome is far from all the others'"] = is_outlier(np.where(usable, outcomes, np.nan))
    whole = np.ones(len(batches), bool)
    for why, faulty in faults.items():
        if count := np.sum(whole & faulty):
            log.info("Left out %s %s %s.", f"{count:,}", "batch" if count == 1 else "batches", why)
        whole &= ~faulty
    if whole.sum() < FEWEST_BATCHES:
        raise TuyereError(
            f"found {whole.sum()} whole batches, and an end point needs {FEWEST_BATCHES}, or better "
            f"{ENOUGH_BATCHES}; export a longer period, or check what marks a batch"
        )
    if whole.sum() < ENOUGH_BATCHES:
        log.warning("%d batches are few: the model and its interval may be off.", whole.sum())
    if options.target and np.ptp(outcomes[whole]) == 0:
        raise TuyereError(
            f'"{options.target}" always ends at {outcomes[whole][0]:g}; there is nothing to learn'
        )
    signals = [signal.name for signal in marked.model.inputs if signal.name not in marked.marks]
    tame = without_outliers(
        recording, signals, lambda rows: len(np.unique(batches.number[rows])) > RARE * len(batches)
    )
    return Examples(tame, options, batches, outcomes, whole, shortest, _sample(batches, whole, options.seed))


def _sample(batches: Batches, whole: Mask, seed: int) -> Mask:
    """Up to an equal number of rows from each batch, at random."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(batches.before_the_end(whole)))
    rows = rows[np.argsort(batches.number[rows], kind="stable")]
    rank = np.arange(len(rows)) - np.searchsorted(batches.number[rows], batches.number[rows])
    chosen = np.zeros(len(batches.running), bool)
    each = max(MOST_ROWS // whole.sum(), min(FEWEST_ROWS_A_BATCH, MOST_ROWS_AT_ALL // whole.sum()), 1)
    chosen[rows[rank < each]] = True
    return chosen
