"""The `beacon` alarm: a host calls a destination on a timer, and no host did so in training."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from tuyere.block import Floats
from tuyere.model import AlarmRule
from tuyere.stages import Columns
from tuyere.stages.flows.host_timers import LONGEST_GAP, host_timers_spec, peer_of
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.recipes.anomaly.false_alarms import BY_CHANCE
from tuyere_trainer.recipes.flows import scratch_builder
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

PEERS = 16  # followed for each host
HABIT_RUN = 6  # calls on time in training, which make a peer known
BEACON_RUN = 12  # the fewest that raise an alarm
HEADROOM = 1.25


class Beacons(Struct):
    known: int  # peers
    calls: int  # that raise an alarm


def add_beacons(
    builder: ModelBuilder, flows: Recording, names: list[str], held_from: float, allowed: int
) -> Beacons:
    """`names` are the destination and its port. The flows after `held_from` may raise `allowed` alarms."""
    calls, runs = _runs(flows, names)
    peer = peer_of(*calls.values.T)
    habit = runs >= HABIT_RUN
    new = ~np.isin(peer, peer[habit & (calls.time <= held_from)])
    allowed = max(allowed, BY_CHANCE)
    longest = np.zeros(len(calls.devices) + allowed + 1)
    np.maximum.at(longest, calls.device[new], runs[new])
    limit = max(BEACON_RUN, round(HEADROOM * np.sort(longest)[-1 - allowed]))
    known = np.unique(peer[habit])
    run = _add_timers(builder, names, known, PEERS)
    rule = AlarmRule(
        name="beacon",
        reads=str(run["calls"]),
        limit=limit - 0.5,
        deadband=limit / 2,
        expires=LONGEST_GAP,
        message="calls port $port of one address every $duration, which no host did in training",
        details={"port": str(run["port"]), "duration": str(run["gap"])},
    )
    builder.model.alarms.append(rule)
    return Beacons(len(known), limit)


def _add_timers(builder: ModelBuilder, names: list[str], known: Floats, peers: int) -> Columns:
    destination, port = (builder.input(name).start for name in names)
    return builder.add(host_timers_spec(destination, port, known, peers), builder.inputs, writes="timers")


def _runs(flows: Recording, names: list[str]) -> tuple[Recording, Floats]:
    """The flows between pairs that talk often, and the run at each. A pair is a device, so none is missed."""
    flows = replace(flows, names=names, values=flows.columns(names))
    peer = np.unique(peer_of(*flows.values.T), return_inverse=True)[1]
    _, pair, counts = np.unique(
        peer * len(flows.devices) + flows.device, return_inverse=True, return_counts=True
    )
    often = counts >= HABIT_RUN
    pairs = replace(flows, device=(np.cumsum(often) - 1)[pair].astype(np.int32), devices=[""] * often.sum())
    calls = pairs.rows(often[pair])
    builder = scratch_builder(names)
    run = _add_timers(builder, names, np.zeros(0), 1)["calls"]
    return calls, np.nan_to_num(replay(builder.model, calls, [run]).kept[run][:, 0])
