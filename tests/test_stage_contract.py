"""What every stage must do: give the same columns however it is cut into blocks, restarted or compiled.

A stage is tried within a model that has it. One that no stored model has belongs in `fuzz/other_stages.py`.
"""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from fuzz.checked import checked_kernels
from fuzz.other_stages import other_stages
from numpy.testing import assert_allclose, assert_array_equal

from support.stored import StoredRows, pipeline_for, stored_cases
from tuyere.engine import load_model
from tuyere.engine.pipeline import MAX_ROWS
from tuyere.errors import ModelError
from tuyere.model import StageSpec
from tuyere.stages import STAGES, build_stage

pytestmark = pytest.mark.parametrize("kind", STAGES)
UNCOMPILED_ROWS = 12


@cache
def examples():
    walk = np.random.default_rng(0).normal(size=(300, 2)).cumsum(axis=0).round()
    walk[::17, 1] = np.nan
    made_up = StoredRows(["a", "new"], np.arange(300, dtype=np.int32) % 2, np.arange(300.0), walk)
    return [*((load_model(case.model), case.rows) for case in stored_cases()), (other_stages(), made_up)]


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


def test_any_cut_into_blocks_gives_the_same(kind):
    model, rows, matrix, whole = example(kind)
    pipeline = pipeline_for(model, rows)
    assert_array_equal(np.vstack([run(pipeline, rows, matrix, *cut) for cut in cuts(rows, 100)]), whole)


def test_a_checkpoint_and_restore_gives_the_same(kind):
    model, rows, matrix, whole = example(kind)
    pipeline = pipeline_for(model, rows)
    for start, stop in cuts(rows, 8):
        assert_array_equal(run(pipeline, rows, matrix, start, stop), whole[start:stop])
        pipeline = restarted(pipeline, rows)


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


def test_with_parts_missing_it_is_refused_or_needs_none(kind):
    try:
        stage = build_stage(StageSpec(kind=kind, reads=["inputs"], writes="out"), 3)
    except ModelError as error:
        assert kind in str(error)
    else:
        assert np.shape(stage.initial_state(None)) == (stage.state_width,)
