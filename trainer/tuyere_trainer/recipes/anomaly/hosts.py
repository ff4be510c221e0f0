"""`--method hosts`: what each host of a network usually does, for a site that has no labelled attacks."""

import numpy as np

from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.formats.flows import FEATURES, are_flow_features
from tuyere.model import AlarmRule, Model, StageSpec
from tuyere.model.schema import Explanation
from tuyere.times import format_duration
from tuyere_trainer.recipes.anomaly.beacons import HEADROOM, add_beacons
from tuyere_trainer.recipes.anomaly.false_alarms import seconds_between
from tuyere_trainer.recipes.anomaly.labels import NORMAL, label_classes
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.flows import MAX_LISTED, WINDOW, HostColumns, alarm_table
from tuyere_trainer.recipes.inputs import blank_model
from tuyere_trainer.recipes.periods import not_excluded
from tuyere_trainer.replaying import Replay, replay
from tuyere_trainer.report.parts import Part, Table, Timeline, Verdict
from tuyere_trainer.tables import Recording

# The counts that are watched, in the order of their columns, and what any host may add to its usual one.
# Bytes get much, because a short log says little about the next file that someone will copy.
SLACK = {"host_flows": 20, "host_unanswered": 10, "host_bytes": 5e7, "host_destinations": 10, "host_ports": 5}
USUAL = 0.99  # of a host's windows stay within its usual counts
STRANGER = 0.9  # a new host may do what this share of the known ones do
HELD_BACK = 0.3
LEAST_MARGIN, MOST_MARGIN = 2.0, 10.0  # past the most, a peak in training is taken for an attack
LEAST_WINDOWS = 10
QUIET = 300.0  # seconds


def _peaks(device: Indices, time: Floats, counts: Floats) -> tuple[Indices, Floats, Floats]:
    """The host, the time and the highest counts of each window in which a host has flows."""
    window = time // WINDOW
    order = np.lexsort((window, device))
    starts = np.flatnonzero(np.r_[True, (np.diff(device[order]) != 0) | (np.diff(window[order]) != 0)])
    return device[order[starts]], time[order[starts]], np.maximum.reduceat(counts[order], starts)


def _usual(device: Indices, peaks: Floats, hosts: int) -> Floats:
    """A row for each host, and one for strangers. A host seen only briefly counts as one."""
    counts = np.bincount(device, minlength=hosts + 1)
    known = counts >= LEAST_WINDOWS
    place = (np.cumsum(counts) - counts + (USUAL * (counts - 1)).astype(int))[known]
    own = np.column_stack([column[np.lexsort((column, device))[place]] for column in peaks.T])
    usual = np.tile(np.quantile(own if len(own) else peaks, STRANGER, axis=0, method="lower"), (hosts + 1, 1))
    usual[known] = own
    return usual


def fit(recording: Recording, options: AnomalyOptions) -> Model:
    """The margin is set on the latest flows, against usual counts that were learnt without them."""
    if not HostColumns.can_count(recording):
        raise TuyereError(
            "each host's habits are learnt from a time and a source; name them with --time and --device"
        )
    rows = not_excluded(recording, options.exclude)
    if options.label:
        rows &= label_classes(recording, options.label)[0] == NORMAL
    flows = recording if rows.all() else recording.rows(rows)
    if not len(flows) or np.ptp(flows.time) < LEAST_WINDOWS * WINDOW:
        raise TuyereError(
            f"give at least {format_duration(LEAST_WINDOWS * WINDOW)} of normal flows; a week is better"
        )
    # By the standard names a gateway knows to read flow logs.
    counting, standard = HostColumns(flows), FEATURES if are_flow_features(flows.names) else ()
    names = [name for name in standard if name in flows.names and np.isfinite(flows.column(name)).any()]
    if not (names := names or counting.needs):
        raise TuyereError("no column is named like dst_ip or dst_port; rename those of the destination")
    model, width, hosts = blank_model("anomaly", flows, names, events=True), len(SLACK), len(flows.devices)
    model.stages.append(counting.stage(names))
    counts, slack = f"hosts[0:{width}]", np.array(list(SLACK.values()), float)
    device, time, peaks = _peaks(flows.device, flows.time, replay(model, flows, keep=[counts]).kept[counts])

    late = time > (held_from := float(np.quantile(time, 1 - HELD_BACK)))
    early = _usual(device[~late], peaks[~late], hosts)
    ratios = np.sort((peaks[late] / (early[device[late]] + slack)).max(axis=1))[::-1]
    allowed = int(HELD_BACK * np.ptp(time) / seconds_between(options.false_alarms))
    needed = HEADROOM * ratios[allowed] if allowed < len(ratios) else 0
    margin = float(np.clip(needed, LEAST_MARGIN, MOST_MARGIN))

    usual = _usual(device, peaks, hosts)
    known = np.flatnonzero((usual != usual[-1]).any(axis=1))
    limits = StageSpec(
        kind="host_limits",
        reads=[counts],
        writes="limits",
        settings={"hosts": [flows.devices[host] for host in known], "margin": margin},
        arrays={"usual": usual[[*known, -1]], "slack": slack},
    )
    why = Explanation(
        signals=list(SLACK),
        blame=f"limits[1:{1 + width}]",
        actual=counts,
        expected=f"limits[{1 + width}:{1 + 2 * width}]",
    )
    rule = AlarmRule(
        name="anomaly",
        reads="limits[0]",
        limit=1,
        deadband=0.5,
        expires=QUIET,
        message="$causes",
        explanation=why,
    )
    model.stages.append(limits)
    model.method, model.outputs, model.alarms = "hosts", {"score": "limits[0]"}, [rule]
    model.summary = {"held_back": {"windows": len(ratios), "over": int(np.count_nonzero(ratios > margin))}}
    if (destination := counting.columns["destination"]) and (port := counting.columns["destination_port"]):
        add_beacons(model, flows, [destination, port], held_from, allowed)
    return model


def evaluate(model: Model, recording: Recording, replayed: Replay, training: bool) -> list[Part]:
    limits = next(stage for stage in model.stages if stage.kind == "host_limits")
    held_back = model.summary["held_back"]
    margin, order = limits.settings["margin"], np.argsort(recording.time, kind="stable")
    rows = margin * (limits.arrays["usual"] + limits.arrays["slack"])
    busiest = [*np.argsort(-rows[:-1, 0], kind="stable")[:MAX_LISTED], -1]
    hosts = [*limits.settings["hosts"], "any other"]
    parts: list[Part] = [
        Verdict(
            f"The limits are {margin:.3g} times a host's usual counts and slack, and were passed in "
            f"{held_back['over']:,} of {held_back['windows']:,} held-back minutes of a host's traffic."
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
    if timers := model.summary.get("timers"):
        text = f"A beacon is {timers['calls']:,} evenly spaced calls to any but the {timers['known']:,} peers"
        parts.insert(1, Verdict(f"{text} that were called so in training."))
    if (label := model.options.get("label")) in recording.names:
        parts.insert(0, _by_class(recording, str(label), replayed))
    if training and replayed.changes:
        text = "The training flows raise alarms. If those were attacks, train on a period without any."
        parts.insert(0, Verdict(text, warning=True))
    return parts


def _by_class(recording: Recording, label: str, replayed: Replay) -> Part:
    classes, names = label_classes(recording, label)
    rows = [
        (name, int(own.sum()), 100 * float(replayed.alarm[own].mean()))
        for number, name in enumerate(names)
        if (own := classes == number).any()
    ]
    note = "A host's normal flows count as in alarm while it is also attacking."
    return Table("Flows by class", ["Class", "Flows", "% with their host in alarm"], rows, note)
