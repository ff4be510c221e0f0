"""`--method hosts`: what each host of a network usually does, for a site that has no labelled attacks.

A host's usual counts are a high quantile of its peaks in each minute. Its limits are those and a slack, times
a margin that is set on the latest flows, against usual counts that were learnt without them.
"""

import numpy as np
from msgspec import Struct

from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.model import AlarmRule, Model
from tuyere.model.schema import Explanation
from tuyere.stages.flows.host_limits import host_limits_spec
from tuyere.times import format_duration
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.modelling.summary import Summary
from tuyere_trainer.recipes.anomaly.beacons import HEADROOM, Beacons, add_beacons
from tuyere_trainer.recipes.anomaly.false_alarms import seconds_between
from tuyere_trainer.recipes.anomaly.labels import NORMAL, label_classes
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.flows import (
    MAX_LISTED,
    WINDOW,
    HostColumns,
    alarm_table,
    has_hosts,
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


class HeldBackWindows(Struct):
    windows: int
    over: int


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
    if options.label:
        rows &= label_classes(recording, options.label)[0] == NORMAL
    flows = recording if rows.all() else recording.rows(rows)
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
        signals=list(SLACK), blame=str(limits["ratios"]), actual=str(counts), expected=str(limits["usual"])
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
        summary.timers = add_beacons(builder, flows, [destination, port], held_from, allowed)
    summary.store(model)
    return model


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
            dated=recording.clock in ("utc", "local"),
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
