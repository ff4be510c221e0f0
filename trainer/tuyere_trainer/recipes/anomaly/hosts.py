"""`--method hosts`: what each host of a network usually does, for a site that has no labelled attacks.

A host's usual counts are a high quantile of its peaks in each minute. Its limits are those and a slack, times
a margin that is set on the latest flows, against usual counts that were learnt without them.
The `beacon` alarm is for a host that calls a destination on a timer, where no host did so in training.
"""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.model import AlarmRule, Explanation, Model
from tuyere.stages import Columns
from tuyere.stages.flows.host_limits import host_limits_spec
from tuyere.stages.flows.host_timers import LONGEST_GAP, host_timers_spec, peer_of
from tuyere.times import format_duration
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.modelling.summary import Summary
from tuyere_trainer.recipes.anomaly.false_alarms import BY_CHANCE, seconds_between
from tuyere_trainer.recipes.anomaly.labels import NORMAL, label_classes
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.flows import (
    MAX_LISTED,
    WINDOW,
    HostColumns,
    alarm_table,
    has_hosts,
    scratch_builder,
    standard_names,
)
from tuyere_trainer.recipes.inputs import blank_model
from tuyere_trainer.recipes.periods import not_excluded
from tuyere_trainer.replaying import Replay, replay
from tuyere_trainer.report.parts import Part, Table, Timeline, Verdict
from tuyere_trainer.tables import Recording

# The counts that are watched, which are the first ones, and what any host may add to its usual one.
# Bytes get much, because a short log says little about the next file that someone will copy.
SLACK = {"host_flows": 20, "host_unanswered": 10, "host_bytes": 5e7, "host_destinations": 10, "host_ports": 5}
USUAL = 0.99  # of a host's windows stay within its usual counts
STRANGER = 0.9  # a new host may do what this share of the known ones do
HELD_BACK = 0.3
MIN_MARGIN = 2.0
MAX_MARGIN = 10.0  # past it, a peak in training is taken for an attack
MIN_WINDOWS = 10
QUIET = 300.0  # seconds
PEERS = 16  # followed for each host
HABIT_RUN = 6  # calls on time in training, which make a peer known
BEACON_RUN = 12  # the fewest that raise an alarm
HEADROOM = 1.25


class HeldBackWindows(Struct):
    windows: int
    over: int


class Beacons(Struct):
    known: int  # peers
    calls: int  # that raise an alarm


class HostsSummary(Summary):
    held_back: HeldBackWindows
    timers: Beacons | None = None


def _peaks(device: Indices, time: Floats, counts: Floats) -> tuple[Indices, Floats, Floats]:
    """The host, the time and the highest counts of each window in which a host has flows."""
    windows, window = np.unique(time // WINDOW, return_inverse=True)
    groups = Groups(device.astype(int) * len(windows) + window)
    first = groups.order[groups.starts]
    return device[first], time[first], np.maximum.reduceat(counts[groups.order], groups.starts)


def _usual(device: Indices, peaks: Floats, hosts: int) -> Floats:
    """A row for each host, and one for strangers. A host seen only briefly counts as one."""
    own = {
        host: np.sort(peaks[rows], axis=0)[int(USUAL * (len(rows) - 1))]
        for host, rows in Groups(device).members().items()
        if len(rows) >= MIN_WINDOWS
    }
    stranger = np.quantile(list(own.values()) or peaks, STRANGER, axis=0, method="lower")
    return np.array([own.get(host, stranger) for host in range(hosts + 1)])


def fit(recording: Recording, options: AnomalyOptions) -> Model:
    if not has_hosts(recording):
        raise TuyereError(
            "each host's habits are learnt from a time and a source; name them with --time and --device"
        )
    rows = not_excluded(recording, options.exclude)
    rows &= label_classes(recording, options.label)[0] == NORMAL
    flows = recording.where(rows)
    if not len(flows) or np.ptp(flows.time) < MIN_WINDOWS * WINDOW:
        raise TuyereError(
            f"give at least {format_duration(MIN_WINDOWS * WINDOW)} of normal flows; a week is better"
        )
    columns = HostColumns(flows)
    names = standard_names(flows) or columns.names
    if not names:
        raise TuyereError("no column is named like dst_ip or dst_port; rename those of the destination")
    model = blank_model("anomaly", flows, names, events=True)
    builder = ModelBuilder(model)
    counts = columns.add_counts(builder)[: len(SLACK)]
    device, time, peaks = _peaks(flows.device, flows.time, replay(model, flows, [counts]).kept[counts])

    slack = np.array(list(SLACK.values()), float)
    held_from = float(np.quantile(time, 1 - HELD_BACK))
    late = time > held_from
    early = _usual(device[~late], peaks[~late], len(flows.devices))
    ratios = np.sort((peaks[late] / (early[device[late]] + slack)).max(axis=1))[::-1]
    allowed = int(HELD_BACK * np.ptp(time) / seconds_between(options.false_alarms))
    needed = HEADROOM * ratios[allowed] if allowed < len(ratios) else 0
    margin = float(np.clip(needed, MIN_MARGIN, MAX_MARGIN))

    usual = _usual(device, peaks, len(flows.devices))
    known = np.flatnonzero((usual != usual[-1]).any(axis=1))
    spec = host_limits_spec([flows.devices[host] for host in known], usual[[*known, -1]], slack, margin)
    limits = builder.add(spec, counts, writes="limits")
    builder.set_outputs(score=limits["worst"])
    why = Explanation(
        signals=list(SLACK),
        contribution=str(limits["ratios"]),
        actual=str(counts),
        expected=str(limits["usual"]),
    )
    rule = AlarmRule(
        name="anomaly",
        reads=str(limits["worst"]),
        limit=1,
        deadband=0.5,
        expires=QUIET,
        message="$causes",
        explanation=why,
    )
    model.alarms.append(rule)
    model.method = "hosts"
    summary = HostsSummary(HeldBackWindows(len(ratios), int(np.count_nonzero(ratios > margin))))
    destination = columns.by_role["destination"]
    port = columns.by_role["destination_port"]
    if destination and port:
        summary.timers = _add_beacons(builder, flows, [destination, port], held_from, allowed)
    summary.store(model)
    return model


def _add_beacons(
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


def evaluate(model: Model, recording: Recording, replayed: Replay, training: bool) -> list[Part]:
    limits = next(stage for stage in model.stages if stage.kind == "host_limits")
    summary = HostsSummary.of(model)
    margin = limits.settings["margin"]
    order = np.argsort(recording.time, kind="stable")
    rows = margin * (limits.arrays["usual"] + limits.arrays["slack"])
    busiest = [*np.argsort(-rows[:-1, 0], kind="stable")[:MAX_LISTED], -1]
    hosts = [*limits.settings["hosts"], "any other"]
    parts: list[Part] = [
        Verdict(
            f"The limits are {margin:.3g} times a host's usual counts and slack, and were passed in "
            f"{summary.held_back.over:,} of {summary.held_back.windows:,} held-back minutes of a host's "
            "traffic."
        ),
        Table(
            "Limits for a minute", ["Host", *SLACK], [[hosts[j], *rows[j].round().tolist()] for j in busiest]
        ),
        alarm_table(replayed.changes),
        Timeline(
            "Score of every flow",
            recording.time[order],
            {"score": replayed.outputs["score"][order]},
            limits={"threshold": 1},
            dated=recording.dated,
        ),
    ]
    if timers := summary.timers:
        text = f"A beacon is {timers.calls:,} evenly spaced calls to any but the {timers.known:,} peers"
        parts.insert(1, Verdict(f"{text} that were called so in training."))
    label = model.options.get("label")
    if label in recording.names:
        parts.insert(0, _by_class(recording, str(label), replayed))
    if training and replayed.changes:
        text = "The training flows raise alarms. If those were attacks, train on a period without any."
        parts.insert(0, Verdict(text, warning=True))
    return parts


def _by_class(recording: Recording, label: str, replayed: Replay) -> Part:
    classes, names = label_classes(recording, label)
    members = Groups(classes, classes >= 0).members()
    rows = [(names[j], len(own), 100 * float(replayed.alarm[own].mean())) for j, own in members.items()]
    note = "A host's normal flows count as in alarm while it is also attacking."
    return Table("Flows by class", ["Class", "Flows", "% with their host in alarm"], rows, note)
