"""What every stage must do: give the same columns however it is cut into blocks, restarted or compiled.

A stage is tried within a model that has it. One that no stored model has belongs in `fuzz/other_stages.py`.
"""

from functools import cache
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from fuzz.checked import checked_kernels
from fuzz.other_stages import adaptive_detector, other_stages
from numpy.testing import assert_allclose, assert_array_equal

from support.stored import StoredRows, pipeline_for, stored_cases
from tuyere.engine import load_model
from tuyere.engine.pipeline import MAX_ROWS
from tuyere.errors import ModelError
from tuyere.kernels import F64, Array, kernel
from tuyere.model import StageSpec
from tuyere.stages import STAGES, Chain, Stage, StageSettings, Step, build_stage

EVERY_KIND = pytest.mark.parametrize("kind", STAGES)
UNCOMPILED_ROWS = 12
UNWRITTEN = -1.2345e67


@cache
def examples():
    walk = np.random.default_rng(0).normal(size=(300, 2)).cumsum(axis=0).round()
    walk[::17, 1] = np.nan
    made_up = StoredRows(["a", "new"], np.arange(300, dtype=np.int32) % 2, np.arange(300.0), walk)
    detector, later = adaptive_detector()
    return [
        (detector, StoredRows(later.devices, later.device, later.time, later.values)),
        *((load_model(case.model), case.rows) for case in stored_cases()),
        (other_stages(), made_up),
    ]


@cache
def example(kind):
    """The first model that has it, its rows, the stage's matrix, and what that holds after one call."""
    for model, rows in examples():
        for spec in model.stages:
            if spec.kind == kind:
                rows = StoredRows(rows.devices, *(array[:MAX_ROWS] for array in rows[1:]))
                whole = run(pipeline_for(model, rows), rows, spec.writes, 0, len(rows.time))
                assert np.isfinite(whole[:, 1:]).any()
                return model, rows, spec.writes, whole
    pytest.fail(f'no model has the stage "{kind}"; add it to fuzz/other_stages.py')


def run(pipeline, rows, matrix, start, stop):
    """For each row, its quality and then the stage's columns. NaN if it made no step."""
    result = pipeline.run(*(array[start:stop] for array in rows[1:]))
    written = np.column_stack([result.steps.quality, result.matrices[matrix]])
    found = np.full((stop - start, written.shape[1]), np.nan)
    found[result.steps.row] = written
    return found


def cuts(rows, count):
    """With some blocks of one row."""
    places = np.random.default_rng(0).integers(len(rows.time), size=count)
    return pairwise(sorted({0, *places, *(places[:5] + 1), len(rows.time)}))


def restarted(pipeline, rows):
    fresh = pipeline_for(pipeline.model, rows)
    for device in range(len(rows.devices)):
        fresh.restore(device, pipeline.checkpoint(device))
    return fresh


@EVERY_KIND
def test_any_cut_into_blocks_gives_the_same(kind):
    model, rows, matrix, whole = example(kind)
    pipeline = pipeline_for(model, rows)
    assert_array_equal(np.vstack([run(pipeline, rows, matrix, *cut) for cut in cuts(rows, 100)]), whole)


@EVERY_KIND
def test_a_checkpoint_and_restore_gives_the_same(kind):
    model, rows, matrix, whole = example(kind)
    pipeline = pipeline_for(model, rows)
    for start, stop in cuts(rows, 8):
        assert_array_equal(run(pipeline, rows, matrix, start, stop), whole[start:stop])
        pipeline = restarted(pipeline, rows)


@EVERY_KIND
def test_uncompiled_gives_the_same_and_stays_within_its_arrays(kind):
    model, rows, matrix, whole = example(kind)
    telling = np.isfinite(whole).sum(axis=1)
    busiest = np.flatnonzero(telling == telling.max())
    start = min(busiest[len(busiest) // 2], len(whole) - UNCOMPILED_ROWS)
    pipeline = pipeline_for(model, rows)
    run(pipeline, rows, matrix, 0, start)
    with checked_kernels():
        found = run(restarted(pipeline, rows), rows, matrix, start, start + UNCOMPILED_ROWS)
    assert_allclose(found, whole[start : start + UNCOMPILED_ROWS], rtol=1e-5, atol=1e-6)


@EVERY_KIND
def test_it_writes_all_its_own_cells_and_no_others(kind):
    """The table is shared with other stages, and a gateway's holds whatever another model left there."""
    model, rows, matrix, _ = example(kind)
    plain_runner = Chain.runner

    def watching_runner(chain, link):
        run_stage = plain_runner(chain, link)
        own = chain.places[matrix]

        def watched(steps, table, state):
            table[:, own] = UNWRITTEN
            others = np.delete(table, own, axis=1)
            run_stage(steps, table, state)
            assert not (table[:, own] == UNWRITTEN).any(), "it left a cell of `out` unwritten"
            assert_array_equal(np.delete(table, own, axis=1), others, "it wrote outside `out`")

        return watched if link.stage.spec.writes == matrix else run_stage

    with patch.object(Chain, "runner", watching_runner):
        run(pipeline_for(model, rows), rows, matrix, 0, len(rows.time))


@EVERY_KIND
def test_with_parts_missing_it_is_refused_or_needs_none(kind):
    try:
        stage = build_stage(StageSpec(kind=kind, reads=["inputs"], writes="out"), 3)
    except ModelError as error:
        assert kind in str(error)
    else:
        assert np.shape(stage.initial_state(None)) == (stage.state_width,)


BY_BLOCK, HIDDEN_STATE, OUT_OF_BOUNDS, LEAVES_OUT, CHANGES_VALUES = range(5)


@kernel
def misbehave(
    fault: int,
    hidden: Array[F64, 2],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows signals"],
    out: Array[F64, "rows"],
) -> None:
    for row, step in enumerate(steps):
        hidden[0] += 1
        if fault == BY_BLOCK:
            out[row] = row
        elif fault == HIDDEN_STATE:
            out[row] = hidden[0]
        elif fault == OUT_OF_BOUNDS:
            out[row] = values[row, step.slot - 1 if row else 0]  # the cell before, in the same table
        elif fault == CHANGES_VALUES:
            out[row] = values[row, 0] = 7.5
        elif row % 2:
            out[row] = 1.0


class FaultySettings(StageSettings):
    fault: int


class Faulty(Stage):
    settings: FaultySettings

    def load(self):
        self.bind(misbehave, hidden=np.zeros(2))


@pytest.mark.parametrize(
    ("fault", "test"),
    [
        (BY_BLOCK, test_any_cut_into_blocks_gives_the_same),
        (HIDDEN_STATE, test_a_checkpoint_and_restore_gives_the_same),
        (OUT_OF_BOUNDS, test_uncompiled_gives_the_same_and_stays_within_its_arrays),
        (LEAVES_OUT, test_it_writes_all_its_own_cells_and_no_others),
        (CHANGES_VALUES, test_it_writes_all_its_own_cells_and_no_others),
    ],
)
def test_each_of_these_tests_can_fail(fault, test, monkeypatch):
    kind = f"faulty {fault}"
    model = other_stages()
    model.stages.append(StageSpec(kind=kind, reads=["ages"], writes=kind, settings={"fault": fault}))
    rows = examples()[-1][1]
    monkeypatch.setitem(STAGES, kind, f"{__name__}:Faulty")
    monkeypatch.setitem(globals(), "examples", lambda: [(model, rows)])
    example(kind)
    with pytest.raises((AssertionError, IndexError)):
        test(kind)
