"""The rows that an end-point model learns from, and what it should say at each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tuyere.block import Floats, Mask
from tuyere.errors import TuyereError
from tuyere.stages import Columns
from tuyere_trainer.modelling.findings import RowsLeftOut, WeakEvidence, emit
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.modelling.splits import Split
from tuyere_trainer.recipes.endpoint.batches import Batches, cut_after
from tuyere_trainer.recipes.endpoint.boundaries import MarkedBatches
from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.recipes.regression.outliers import is_outlier, without_outliers
from tuyere_trainer.recipes.regression.problem import Problem
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

FEWEST_BATCHES = 10
ENOUGH_BATCHES = 30
MOST_ROWS = 12_000  # neighbouring rows of a batch say much the same
FEWEST_ROWS_A_BATCH = 12
MOST_ROWS_AT_ALL = 30_000
RARE = 0.2  # an outlier in more of the batches is part of the process
SHORT = 0.1  # the quantile of lengths below which a batch at the table's edge is taken to be cut off


@dataclass(frozen=True)
class BatchExamples(MarkedBatches):
    """Their features come from replaying the model as far as it has been built."""

    outcomes: Floats  # for each batch: its length, or its end value
    whole: Mask  # the batches to learn from
    shortest: float  # see SHORT
    rows: Mask

    @property
    def have_course(self) -> bool:
        """The model may use a batch's earlier rows."""
        return self.batches.clock is not None and not self.options.no_history

    @property
    def clock(self) -> Columns:
        assert self.batches.clock, "these rows stand alone"
        return self.batches.clock

    @property
    def lengths(self) -> Floats:
        return self.batches.lengths[self.whole]

    @property
    def elapsed(self) -> Floats:
        return self.batches.elapsed[self.rows]

    def kept(self, columns: Sequence[Columns], rows: Mask | None = None) -> dict[Columns, Floats]:
        """At the rows learnt from, or at others."""
        model = cut_after(self.builder.model, {each.matrix for each in columns})
        return replay(model, self.recording, columns, only=self.rows if rows is None else rows).kept

    def readings(self, rows: Mask | None = None) -> Floats:
        return np.column_stack([*self.kept(self.signals.reads, rows).values()])

    def last_readings(self) -> Floats:
        """A row for each whole batch."""
        last = self.batches.last[self.whole]
        readings = self.readings(np.isin(np.arange(len(self.rows)), last))
        return readings[last.argsort().argsort()]

    def with_signals(self, which: list[int]) -> "BatchExamples":
        return replace(self, signals=self.signals.chosen(which))

    def problem(self, features: Sequence[Columns]) -> Problem:
        """Each batch weighs the same."""
        number = self.batches.number[self.rows]
        return Problem(
            self.kept(features),
            truth(self.batches, self.outcomes, self.options)[self.rows],
            Split.between(number).folds(),
            weights=1 / np.bincount(number)[number],
            loss="absolute",
            groups=number,
            drifts=self.options.marked,
            seed=self.options.seed,
        )


def outcomes_of(batches: Batches, recording: Recording, options: EndpointOptions) -> Floats:
    """Each batch's end value, or else its length."""
    if options.target:
        return batches.end_values(recording.columns([options.target])[:, 0])
    return batches.lengths


def truth(batches: Batches, outcomes: Floats, options: EndpointOptions) -> Floats:
    """What a perfect model would say at each row."""
    wanted = batches.each_row(outcomes)
    return wanted if options.target else np.minimum(wanted - batches.elapsed, options.horizon or np.inf)


def choose_examples(marked: MarkedBatches) -> BatchExamples:
    options = marked.options
    batches = marked.batches
    inner = batches.lengths[~batches.at_edge]
    shortest = float(np.quantile(inner, SHORT)) if len(inner) >= FEWEST_BATCHES // 2 else 0.0
    outcomes = outcomes_of(batches, marked.recording, options)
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
            emit(RowsLeftOut(count, why, batches=True))
        whole &= ~faulty
    if whole.sum() < FEWEST_BATCHES:
        raise TuyereError(
            f"found {whole.sum()} whole batches, and an end point needs {FEWEST_BATCHES}, or better "
            f"{ENOUGH_BATCHES}; export a longer period, or check what marks a batch"
        )
    if whole.sum() < ENOUGH_BATCHES:
        emit(WeakEvidence(f"{whole.sum()} batches are few: the model and its interval may be off."))
    if options.target and np.ptp(outcomes[whole]) == 0:
        raise TuyereError(
            f'"{options.target}" always ends at {outcomes[whole][0]:g}; there is nothing to learn'
        )
    signals = {signal.name for signal in marked.builder.model.inputs}.difference(options.marks)
    tame = without_outliers(
        marked.recording, signals, lambda rows: len(np.unique(batches.number[rows])) > RARE * len(batches)
    )
    rows = _sample(batches, whole, options.seed)
    given = vars(replace(marked, recording=tame))
    return BatchExamples(**given, outcomes=outcomes, whole=whole, shortest=shortest, rows=rows)


def _sample(batches: Batches, whole: Mask, seed: int) -> Mask:
    """Up to an equal number of rows from each batch, at random."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(batches.before_the_end(whole)))
    by_batch = Groups(batches.number, shuffled)
    each = max(MOST_ROWS // whole.sum(), min(FEWEST_ROWS_A_BATCH, MOST_ROWS_AT_ALL // whole.sum()), 1)
    chosen = np.zeros(len(batches.running), bool)
    chosen[by_batch.order[by_batch.rank < each]] = True
    return chosen
