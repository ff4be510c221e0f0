"""What a flow costs: in the classifier alone, and from a followed file through the whole agent."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import cpu_seconds, table
from benchmarks.live import rate_of
from benchmarks.topics.intrusion import captures
from support.agent import Agent
from tuyere.engine import Pipeline
from tuyere.model import Model, file
from tuyere.stages import build_stage
from tuyere_sim.flows import FlowOptions, flow_table
from tuyere_sim.flows.logs import SHAPES
from tuyere_trainer.api import save, train
from tuyere_trainer.export.onnx_file import export_onnx
from tuyere_trainer.training import read_for

TITLE = "Speed of intrusion detection"

ROWS = 1, 50, 2000


def ways_to_score(model: Model, values: np.ndarray) -> dict[str, Callable[[slice], object]]:
    """Each takes some of the rows."""
    import onnxruntime  # after tuyere, which turns its telemetry off

    pipeline = Pipeline(model)
    device, time = np.full(len(values), pipeline.admit("host"), np.int32), np.zeros(len(values))
    ways = {f"`{model.method}`, all stages": lambda at: pipeline.run(device[at], time[at], values[at])}
    if model.method == "auto":
        features = pipeline.run(device, time, values).matrices["features"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(export_onnx(model).content, options)
        (spec,), name = (each for each in model.stages if each.kind == "trees"), session.get_inputs()[0].name
        trees, out = build_stage(spec, features.shape[1]), np.empty((len(features), 2))
        ways["its trees alone"] = lambda at: trees.apply(features[at], out[at])
        ways["the same trees on onnxruntime"] = lambda at: session.run(None, {name: features[at]})
    return ways


def in_blocks(run: Callable[[slice], object], size: int) -> None:
    """Each has other flows, as on a gateway. The processor would learn one block's branches by heart."""
    for start in range(0, max(ROWS), size):
        run(slice(start, start + size))


def classifiers() -> str:
    flows, known = captures()
    known, rows = known.select(name for name in known.columns if name in flows.columns), []
    for method in ("auto", "stack"):
        model = train("intrusion", known, label="label", method=method)
        new = read_for(model, flows.sample(max(ROWS), seed=0, shuffle=True))
        ways = ways_to_score(model, new.columns([signal.name for signal in model.inputs]))
        size: float | None = len(file.encode(model)) / 1000
        for way, run in ways.items():
            costs = [1e6 * cpu_seconds(partial(in_blocks, run, n)) / max(ROWS) for n in ROWS]
            rows.append([way, size, *costs])
            size = None
    return table(["Model", "kB", *(f"µs a flow, {n:,} at once" for n in ROWS)], rows)


def followed(folder: Path, model: Model) -> str:
    flows, rows = flow_table(FlowOptions(seed=1, duration=16 * 3600)).drop("label"), []
    for shape, spell in SHAPES.items():
        own = folder / shape
        own.mkdir()
        save(model, own / "model")
        (own / "gateway.toml").write_text(
            '[sources.log]\ntype = "file"\npath = "log"\n[models.ids]\nfile = "model"\n'
        )
        header, lines = spell(flows)
        (own / "next").write_text("\n".join([*header, *lines, ""]))
        with Agent(own, own / "gateway.toml") as agent:
            arrive = partial((own / "next").rename, own / "log")
            rate = rate_of(
                agent.process.pid, len(lines), arrive, lambda: agent.metric("rows_total") >= len(flows)
            )
        rows.append([shape, rate])
    return table([f"Log of {len(flows):,} flows", "Flows per CPU-second"], rows)


def measure(folder: Path) -> str:
    plant = train("intrusion", flow_table(FlowOptions(duration=2 * 3600)).drop("attack"), label="label")
    return f"""{classifiers()}

These models are trained on the 10,000-flow sample of UNSW-NB15 (Moustafa and Slay, 2015), which is enough to
bring `stack` to its limit of neighbours. Times are the quickest of five rounds on one thread. The ONNX graph
is what `tuyere export --onnx` writes.

{followed(folder, plant)}

A running agent follows a file of simulated flows, with an `auto` model trained on two other hours:
{plant.summary["description"]}. All of the process's CPU time counts: reading, decoding, each host's counts,
the trees and the alarms.
"""
