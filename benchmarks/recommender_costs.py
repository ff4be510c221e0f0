"""What a recommender costs to train, to keep and to ask. Two topics share this."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.common import cpu_seconds
from tuyere.engine import Pipeline, load_model
from tuyere.stages.recommender.ranker import Ranker

COLUMNS = [
    "Users", "Items", "Chosen", "Training, s", "of CPU, s", "Peak memory, MB", "Model, MB",
    "Top ten: median, ms", "slowest 1%, ms", "A pair, µs",
]  # fmt: skip


def costs(target: Path, source: Path, folder: Path) -> list[object]:
    """Training is the whole command, with its report."""
    path, began = folder / "model.tuyere", time.perf_counter()
    words = "-m", "tuyere", "train", "recommender", target, "--source", source, "-o", path
    child = subprocess.Popen([sys.executable, *words])
    _, status, usage = os.wait4(child.pid, 0)
    seconds, child.returncode = time.perf_counter() - began, status
    assert status == 0
    model, random, spent = load_model(path), np.random.default_rng(0), []
    ranker = Ranker.of(model)
    for user in random.choice(ranker.user_codes, 2000):
        name, began = f"{user:.0f}", time.thread_time()
        ranker.advise(name, 10)
        spent.append(time.thread_time() - began)
    pairs = np.column_stack([random.choice(codes, 2000) for codes in (ranker.user_codes, ranker.item_codes)])
    pipeline, device, when = Pipeline(model), np.zeros(len(pairs), np.int32), np.zeros(len(pairs))
    pipeline.admit("")
    return [
        f"{len(ranker.user_codes):,}", f"{len(ranker.names):,}", model.method, seconds,
        usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000, path.stat().st_size / 1e6,
        *(1000 * np.quantile(spent, [0.5, 0.99])).tolist(),
        1e6 * cpu_seconds(lambda: pipeline.run(device, when, pairs)) / len(pairs),
    ]  # fmt: skip
