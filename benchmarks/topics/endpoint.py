"""End points on public batch processes and on the simulated furnace, and GM(1,1) on worked examples."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.common import data, table
from tuyere.engine import Pipeline
from tuyere.model import Input, Model, StageSpec, Timing
from tuyere.stages.batch.grey import Forecasts
from tuyere_sim.furnace import SIGNALS, FurnaceOptions, campaign
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.recipes.endpoint.batches import find_batches
from tuyere_trainer.recipes.endpoint.evaluation import last_reading, naive_rules
from tuyere_trainer.recipes.endpoint.examples import outcomes_of, truth
from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import TableOptions
from tuyere_trainer.training import fit, read_for

TITLE = "End points"
PAPER = "grey", "bp", "grey-bp"
PLAIN_FEATURES = "now", "change", "mean", "slope_medium"


@dataclass
class Case:
    name: str
    train: pl.DataFrame
    test: pl.DataFrame
    reading: TableOptions
    options: dict = field(default_factory=dict)
    unit: float = 1.0
    methods: tuple[str, ...] = ("grey-bp",)
    skip: int = 0  # rows at the start of each batch that are not judged
    final: np.ndarray | None = None  # the truth at each batch's last row, if only that is judged


def split(path, batch, share):
    frame = pl.read_csv(data(path), infer_schema_length=None)
    number = frame[batch].rle_id()
    early = number < round(share * (number.max() + 1))
    return frame.filter(early), frame.filter(~early)


def furnace(heats, seed):
    return campaign(FurnaceOptions(heats=heats, seed=seed)).select("time", *SIGNALS)


def cases():
    dryer, by_clock = split("dryer/dryer.csv", "batch_id", 0.7), TableOptions(time="ClockTime")
    yield Case("Dryer, samples left", *dryer, by_clock, {"batch": "batch_id"}, skip=5)
    ladle = *split("ladle_furnace/heats.csv", "heat", 0.75), TableOptions(time="time", zone="UTC")
    yield Case("Ladle, minutes left", *ladle, {"batch": "heat"}, unit=60)
    yield Case("Ladle, end temperature, °C", *ladle, {"batch": "heat", "target": "temperature"})
    names = ["unit", "cycle", *(f"x{i}" for i in range(24))]
    engines = [
        pl.DataFrame(np.loadtxt(data(f"cmapss_fd001/{p}_FD001.txt")), names) for p in ("train", "test")
    ]
    final = np.minimum(np.loadtxt(data("cmapss_fd001/RUL_FD001.txt")), 125)
    options = {"batch": "unit", "horizon": 125}
    yield Case(
        "C-MAPSS FD001, cycles left (RMSE)", *engines, TableOptions(time="cycle"), options, final=final
    )
    yield Case(
        "Nylon, samples left",
        *split("nylon/nylon.csv", "batch_id", 0.7),
        TableOptions(),
        {"batch": "batch_id"},
    )
    options = {"batch": "heat", "when": "running"}
    yield Case(
        "Simulated furnace, minutes left", furnace(60, 0), furnace(100, 1), TableOptions(), options, 60, PAPER
    )


def plain_boosting(model, training, testing, options):
    """scikit-learn's boosted trees as they come, on four of the features of each signal."""
    written = ModelBuilder(model).columns
    references = [
        written["batch"]["clock"]["elapsed"],
        *(written["history"][name] for name in PLAIN_FEATURES),
    ]
    known, asked = (
        np.column_stack([*replay(model, r, references).kept.values()]) for r in (training, testing)
    )
    batches = find_batches(model, training)
    rows = batches.before_the_end(np.ones(len(batches), bool))
    trees = HistGradientBoostingRegressor(random_state=0)
    return trees.fit(
        known[rows], truth(batches, outcomes_of(batches, training, options), options)[rows]
    ).predict(asked)


def run(case):
    """Its row in the table of errors, and in that of intervals."""
    options = EndpointOptions(**case.options)
    model, training = fit("endpoint", case.train, case.reading, options)
    testing = read_for(model, case.test)
    batches = find_batches(model, testing)
    wanted, rows = (
        truth(batches, outcomes_of(batches, testing, options), options),
        batches.before_the_end(np.ones(len(batches), bool)),
    )
    if case.skip:
        rows = batches.elapsed >= case.skip
    if case.final is not None:
        rows, wanted[batches.last] = np.isin(np.arange(len(testing)), batches.last), case.final
    weights = 1 / np.bincount(batches.number[rows])[batches.number[rows]]

    def mean(values):
        return float(np.average(values[rows], weights=weights))

    def error(values):
        missed = np.abs(values - wanted) / case.unit
        return mean(missed) if case.final is None else mean(missed**2) ** 0.5

    def retrained(**changes):
        other = fit("endpoint", case.train, case.reading, EndpointOptions(**case.options, **changes))[0]
        return error(replay(other, testing).outputs["value"])

    reading = last_reading(model, testing, batches, options.target)
    naive = min(map(error, naive_rules(model.summary["usual"], batches.elapsed, reading, options).values()))
    value, low, high = replay(model, testing).outputs.values()
    looks_back = any(stage.kind == "earlier-batches" for stage in model.stages)
    held_out = model.summary["held_out"]
    return [
        case.name, naive, error(plain_boosting(model, training, testing, options)),
        *(retrained(method=m) if m in case.methods else None for m in PAPER), f"**{error(value):.3g}**",
        retrained(independent_batches=True) if looks_back else "the same",
    ], [
        case.name, f"{model.summary['batches']:,} / {len(batches):,}", f"{held_out['coverage']:.0%}",
        f"{mean((low <= wanted) & (wanted <= high)):.0%}", mean(high - low) / case.unit,
        "yes" if held_out["steady"] else "no", ", ".join(held_out["shares"]),
    ]  # fmt: skip


def oracle(example):
    """How far the kernel's a, u and values lie from a worked example's."""
    series, restored = np.array(example["series"], float), np.array(example["restored"])
    count, nowhere = len(series), np.array([np.inf])

    def last_row(ahead):
        settings = {"window": count, "stride": 1, "ahead": ahead, "lengths": (0, 0, 0)}
        starts = {"usual": nowhere, "low": -nowhere, "high": nowhere}
        stages = [
            StageSpec(kind="batch", reads=["inputs"], writes="batch", arrays=starts),
            StageSpec(
                kind="grey", reads=["batch"], writes="grey", settings=settings, arrays={"goals": nowhere}
            ),
        ]
        pipeline = Pipeline(Model(task="endpoint", inputs=[Input(name="x")], timing=Timing(), stages=stages))
        device = np.full(count, pipeline.admit(""), np.int32)
        return pipeline.run(device, np.arange(count, dtype=float), series[:, None]).matrices["grey"][-1]

    found = Forecasts.view(np.array([last_row(k + 1 - count) for k in range(1, len(restored))]), signals=1)
    a, u = found.a[0, 0], found.u[0, 0]
    worst = np.abs(
        np.r_[a, u, found.forecast[:, 0]] / np.r_[example["a"], example["u"], restored[1:]] - 1
    ).max()
    verdict = "matches" if worst <= example["tolerance"] else "DIFFERS"
    return [example["name"], f"{a:.8f}", f"{u:.6f}", f"{worst:.0e}", f"{example['tolerance']:.0e}", verdict]


def measure(folder: Path) -> str:
    examples = [oracle(each) for each in json.loads(data("gm11_oracles/oracles.json").read_text("utf-8"))]
    errors, intervals = zip(*map(run, list(cases())), strict=True)
    methods = [f"`{method}`" for method in (*PAPER, "auto")]
    return f"""
Mean absolute error on batches that training never saw, averaged within each batch and then over batches.

{table(["Set", "Naive rule", "Boosted trees", *methods, "`auto --independent-batches`"], errors)}

Song and Wu report about 10 minutes for `grey-bp`, with 60 training heats of 120 to 130 minutes. Their data
is private, and our furnace is a simulation, so its row compares the methods and says nothing of their plant.

{
        table(
            [
                "Set",
                "Batches, train / test",
                "90% interval held, in training",
                "on the test",
                "Mean width",
                "Surely beat the naive rule in training",
                "Models that `auto` kept",
            ],
            intervals,
        )
    }

GM(1,1), as the gateway's kernel computes it, against worked examples:

{table(["Example", "a", "u", "Largest relative difference", "Allowed", "Verdict"], examples)}

- The first 70% of dryer and nylon batches train, and the first 75% of ladle heats. The furnace trains on 60
  heats and is tested on 100 from another seed.
- The dryer is judged from each batch's sixth row. C-MAPSS uses NASA's split, and is judged at each test
  engine's last row, with the truth capped at 125 cycles. The others are judged at every row but the last.
- The naive rule is the median length less the time so far. For the temperature it is the better of the
  median end value and the last reading. Boosted trees are scikit-learn's `HistGradientBoostingRegressor`
  with its defaults, on the time so far and each signal's reading, change, mean and slope.
- The features and learners of `auto` were chosen by cross-validation on the training batches of these sets.
  A first test gave 9.8 on the dryer and 7.7 on the ladle's minutes. Two more rounds of choices followed, so
  those two results are not wholly blind. The interval was redesigned, on held-back and simulated batches,
  after it had held too few test rows of C-MAPSS and nylon.
- Data: the dryer (Salvador Garcia-Munoz, McMaster University) and nylon sets are from Kevin Dunn's
  `process-improve`. The ladle heats are an unnamed steel plant's, from a public repository. C-MAPSS is
  NASA's simulation of turbofan wear. The GM(1,1) examples are a series attributed to Liu Sifeng's textbook,
  the README of the `greytheory` library, and Yangtze waste water from the 2005 CUMCM contest. Of the last,
  only a is published; its other values were computed.
"""
