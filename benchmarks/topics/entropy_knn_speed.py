"""The cost of the neighbour, entropy and expression stages, beside the libraries that do the same."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import entropy, rankdata

from benchmarks.common import cpu_seconds, table
from tuyere.expressions import expression_spec, parse
from tuyere.stages import build_stage
from tuyere.stages.predictors.neighbours import METRICS, neighbours_spec
from tuyere.stages.steps import Steps
from tuyere_trainer.published.entropy_knn import LENGTH, fit_entropy

TITLE = "Cost of neighbours, entropy and expressions"
REFERENCES, WIDTH, NEIGHBOURS, BLOCK, BLOCKS = 1000, 8, 5, 50, 40
EXPRESSION = "abs(a - b) > 2 and c < 100"
GIVEN = {"minkowski": {"p": 3}, "seuclidean": {"V": np.ones(WIDTH)}, "mahalanobis": {"VI": np.eye(WIDTH)}}


def microseconds(work, blocks):
    return 1e6 * cpu_seconds(lambda: [work(block) for block in blocks], rounds=3) / (len(blocks) * BLOCK)


def stage_cost(spec, blocks):
    stage = build_stage(spec, WIDTH)
    steps = Steps.of(np.zeros(BLOCK), gap=1.0)
    state, out = stage.initial_state("")[None], np.empty((BLOCK, stage.width))
    return microseconds(lambda block: stage.run(steps, block, state, out), blocks)


def scipy_neighbours(points, metric, block):
    if metric == "spearman":
        block, metric = rankdata(block, axis=1), "correlation"
    distances = cdist(block, points, metric, **GIVEN.get(metric, {}))
    return np.partition(distances, NEIGHBOURS)[:, :NEIGHBOURS].mean(axis=1)


def scipy_entropy(block):
    """As much work as a block of sliding windows, with the counting done in one call."""
    bins = np.tile(np.clip(np.round(2 * block.T) + 8, 0, 15).astype(int), (BLOCK, 1))
    bins += 16 * np.arange(len(bins))[:, None]
    return entropy(np.bincount(bins.ravel(), minlength=16 * len(bins)).reshape(-1, 16), base=2, axis=1)


def numpy_expression(block):
    return (np.abs(block[:, 0] - block[:, 1]) > 2) & (block[:, 2] < 100)


def measure(folder: Path) -> str:
    random = np.random.default_rng(0)
    points, blocks = random.normal(size=(REFERENCES, WIDTH)), random.normal(size=(BLOCKS, BLOCK, WIDTH))
    cases = {
        f"Neighbours, {metric}": (
            neighbours_spec(points, NEIGHBOURS, metric),
            partial(scipy_neighbours, rankdata(points, axis=1) if metric == "spearman" else points, metric),
        )
        for metric in METRICS
    }
    cases[f"Entropy of {LENGTH} readings"] = fit_entropy(points, LENGTH), scipy_entropy
    cases[f"`{EXPRESSION}`"] = (
        expression_spec([parse(EXPRESSION)], list("abcdefgh")),
        numpy_expression,
    )
    rows = [
        [name, stage_cost(spec, blocks), microseconds(peer, blocks)] for name, (spec, peer) in cases.items()
    ]
    return f"""
CPU microseconds a row, in blocks of {BLOCK} rows of {WIDTH} signals, with each call's own cost counted.
Neighbours are the {NEIGHBOURS} nearest of {REFERENCES:,} references.
The libraries' versions handle no missing readings and keep no state for devices.

{table(["Stage", "tuyere", "SciPy or NumPy"], rows)}
"""
