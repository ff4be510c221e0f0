"""`train anomaly` on flows: what each host usually does, for a site that has no labelled attacks."""

from collections.abc import Sequence

import numpy as np

from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.formats.flows import FEATURES
from tuyere.model import AlarmRule, Model, StageSpec
from tuyere.model.schema import Explanation
from tuyere.times import format_duration
from tuyere_trainer.recipes.anomaly.false_alarms import seconds_between
from tuyere_trainer.recipes.anomaly.labels import NORMAL, label_classes
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.inputs import blank_model
from tuyere_trainer.recipes.intrusion.counting import WINDOW, Counting
from tuyere_trainer.recipes.intrusion.judging import alarm_table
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
HEADROOM = 1.25
LEAST_WINDOWS = 10
QUIET = 300.0  # seconds
LISTED = 20
UNUSED_FLAGS = "method", "no_history", "when", "derive", "exclude", "range", "on_delay", "off_delay"


def _peaks(device: Indices, time: Floats, counts: Floats) -> tuple[Indices, Floats, Floats]:
    """The host, the time and the highest counts of each window in which a host has flows."""
    window = time // WINDOW
    order = np.lexsort((window, device))
    starts = np.flatnonzero(np.r_[True, (np.diff(device[order]) != 0) | (np.diff(window[order]) != 0)])
    return device[order[starts]], time[order[starts]], np.maximum.reduceat(counts[order], starts)


def _usual(device: Indices, peaks: Floats, hosts: int) -> Floats:
    """A row for each host, and one for strangers. A host seen only briefly counts as one."""
    seen, starts = np.unique(device, return_index=True)
    own = {
        host: np.quantile(rows, USUAL, axis=0, method="lower")
        for host, rows in zip(seen, np.split(peaks, starts[1:]), strict=True)
        if len(rows) >= LEAST_WINDOWS
    }
    stranger = np.quantile(list(own.values()) or peaks, STRANGER, axis=0, method="lower")
    return np.array([own.get(host, stranger) for host in range(hosts + 1)])


def fit_hosts(recording: Recording, options: AnomalyOptions) -> Model:
    """The margin is set on the latest flows, against usual counts that were learnt without them."""
    if not Counting.is_possible(recording):
        raise TuyereError(
            "these flows name no source host, so no host's habits can be learnt; log addresses too"
        )
    for flag in UNUSED_FLAGS:
        if getattr(options, flag) != getattr(AnomalyOptions(), flag):
            raise TuyereError(f"--{flag.replace('_', '-')} does not apply to network flows; drop it")
    flows = recording
    if options.label:
        flows = recording.rows(label_classes(recording, options.label)[0] == NORMAL)
    if not len(flows) or np.ptp(flows.time) < LEAST_WINDOWS * WINDOW:
        raise TuyereError(
            f"give at least {format_duration(LEAST_WINDOWS * WINDOW)} of normal flows; a week is better"
        )
    names = [name for name in FEATURES if name in flows.names and np.isfinite(flows.column(name)).any()]
    model, width, hosts = blank_model("anomaly", flows, names, events=True), len(SLACK), len(flows.devices)
    model.stages.append(Counting(flows).stage(names))
    counts, slack = f"hosts[0:{width}]", np.array(list(SLACK.values()), float)
    device, time, peaks = _peaks(flows.device, flows.time, replay(model, flows, keep=[counts]).kept[counts])

    late = time > np.quantile(time, 1 - HELD_BACK)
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
    return model


def judge_hosts(model: Model, recording: Recording, replayed: Replay, training: bool) -> Sequence[Part]:
    limits, held_back = model.stages[-1], model.summary["held_back"]
    margin, order = limits.settings["margin"], np.argsort(recording.time, kind="stable")
    rows = margin * (limits.arrays["usual"] + limits.arrays["slack"])
    busiest = [*np.argsort(-rows[:-1, 0], kind="stable")[:LISTED], -1]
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
    if training and replayed.changes:
        text = "The training flows raise alarms. If those were attacks, train on a period without any."
        parts.insert(0, Verdict(text, warning=True))
    return parts
