"""Labelled flow records of a small plant network."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tuyere.errors import TuyereError
from tuyere.formats.flows import FEATURES
from tuyere.options import option
from tuyere.times import parse_duration
from tuyere_sim.flows import traffic
from tuyere_sim.flows.logs import SHAPES
from tuyere_sim.simulation import MAX_ROWS, SimOptions, Simulated, to_recording
from tuyere_trainer.tables.frames import time_column

ATTACKS = "scan", "flood", "beacon"
FLOWS_A_SECOND = 3.5  # of normal traffic, at most


@dataclass(frozen=True)
class FlowOptions(SimOptions):
    duration: float = option("how long, such as 90min or 24h", 6 * 3600, type=parse_duration, metavar="D")
    attacks: int = option("how many of each kind", 10, type=int, metavar="N")
    only: tuple[str, ...] = option("make only this kind of attack; may be repeated", (), choices=ATTACKS)
    flows: int | None = option(
        "flows in each scan and flood (default: 200 to 2,000)", None, type=int, metavar="N"
    )
    forged: bool = option("each flow of a flood has a made-up source address", False)
    shape: str | None = option("write the log of this program, not a table", None, choices=list(SHAPES))
    labelled: bool = option("add the label to such a log; a table always has it", False)

    def __post_init__(self) -> None:
        super().__post_init__()
        no_flows = self.flows is not None and self.flows < 1
        if self.duration < 60 or not 0 <= self.attacks <= 10_000 or no_flows:
            raise TuyereError(
                "--duration must be a minute or more, --attacks 0 to 10000, and --flows 1 or more"
            )
        if FLOWS_A_SECOND * self.duration + 2 * self.attacks * (self.flows or 2000) > MAX_ROWS:
            raise TuyereError(
                f"that could be over {MAX_ROWS:,} flows; lower --duration, --attacks or --flows"
            )


def flow_table(options: FlowOptions) -> pl.DataFrame:
    """In the order in which flows end. `attack` numbers the attacks, and is null for normal flows."""
    random = np.random.default_rng(options.seed)
    net = traffic.Traffic(random, options.duration)
    parts = [part.with_columns(label=pl.lit("normal")) for part in traffic.plant(net)]
    kinds = random.permutation(np.repeat(options.only or ATTACKS, options.attacks)).tolist()
    for number, kind in enumerate(kinds):
        at = options.duration * (0.1 + 0.8 * (number + random.random()) / len(kinds))
        flows = options.flows or int(random.integers(200, 2001))
        source = str(random.choice([*traffic.DESKS, *traffic.PANELS, traffic.HISTORIAN]))
        if kind == "beacon":
            part = traffic.beacon(net, at, source, 60).filter(pl.col("time") < options.duration)
        elif kind == "scan":
            part = traffic.scan(net, at, source, flows)
        else:
            hosts = random.integers(2**17, size=flows)
            forged = [f"198.{18 + (n >> 16)}.{n >> 8 & 255}.{n & 255}" for n in hosts]
            part = traffic.flood(net, at, forged if options.forged else source, flows)
        parts.append(part.with_columns(label=pl.lit(kind), attack=number))
    table = pl.concat(parts, how="diagonal").sort("time", maintain_order=True)
    attack = pl.col("attack") if kinds else pl.lit(None).alias("attack")
    return table.select((pl.col("time") + options.first_time).round(6), "device", *FEATURES, "label", attack)


def simulate_flows(options: FlowOptions) -> Simulated:
    """Flow records of a small plant network: polling and office traffic, scans, floods and beacons.

    It makes records only, and sends no packets.

    example:
      tuyere sim flows --csv flows.csv
      tuyere sim flows --seed 1 --attacks 1 --only scan --flows 10000 --shape zeek --csv conn.log
    """
    table = flow_table(options)
    attacks = table.with_columns(time_column(table["time"].to_numpy(), "utc")).drop_nulls("attack")
    truth = attacks.group_by("attack", maintain_order=True).agg(
        pl.first("device"), kind=pl.first("label"), start=pl.min("time"), end=pl.max("time"), flows=pl.len()
    )
    simulated = Simulated(to_recording(table.drop("attack")), truth.drop("attack"), ("label",))
    if not options.shape:
        return simulated
    header, lines = SHAPES[options.shape](table if options.labelled else table.drop("label"))
    return replace(simulated, header=header, lines=lines)
