"""What the two recipes for network flows share: each host's recent counts, and the list of alarms."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tuyere.engine import Change
from tuyere.formats.flows import FEATURES, are_flow_features
from tuyere.model import Input, Model, Timing
from tuyere.stages import Columns
from tuyere.stages.flows.host_counts import RecentCounts, host_counts_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.report.parts import Part, Table, Verdict
from tuyere_trainer.tables import Recording

WINDOW = 60.0  # seconds
MAX_LISTED = 20
_ADDRESS = r"(ip(v[46])?[\W_]*)?(?:{})[\W_]*(ip|addr|address|ip[\W_]*addr(ess)?|host)?"
SOURCE = re.compile(_ADDRESS.format("src|source") + r"|sa|saddr|id\.orig_h|host", re.I)
DESTINATION = re.compile(_ADDRESS.format("dst|dest|destination") + r"|da|daddr|id\.resp_h", re.I)
ROLES = {
    "destination": DESTINATION,
    "destination_port": re.compile(r"(l4_)?(d|ds|dst|dest|destination)[\W_]*port|dp|id\.resp_p", re.I),
    "packets_back": re.compile("packets_back"),
    "bytes_out": re.compile("bytes_out"),
}
COUNTS = list(RecentCounts.layout.fields)
NEEDS = {  # the role without which a count says nothing
    "host_unanswered": "packets_back",
    "host_bytes": "bytes_out",
    "host_destinations": "destination",
    "host_ports": "destination_port",
    "repeat_gap": "destination",
}


def column_like(pattern: re.Pattern[str], names: list[str]) -> str | None:
    return next((name for name in names if pattern.fullmatch(name.strip())), None)


def standard_names(flows: Recording) -> list[str]:
    """Those of a flow log that have readings. By such inputs a gateway knows to read flow logs."""
    names = FEATURES if are_flow_features(flows.names) else ()
    return [name for name in names if name in flows.names and np.isfinite(flows.column(name)).any()]


def scratch_builder(names: Sequence[str]) -> ModelBuilder:
    """For a model that only works out features in training."""
    inputs = [Input(name=name) for name in names]
    return ModelBuilder(Model(task="", inputs=inputs, timing=Timing(events=True)))


def has_hosts(flows: Recording) -> bool:
    """Counting needs a time and a source."""
    return flows.clock != "rows" and flows.devices != [""]


class HostColumns:
    """The columns of a table from which each host's flows are counted."""

    def __init__(self, flows: Recording) -> None:
        names = [name for name in flows.names if np.isfinite(flows.column(name)).any()]
        self.by_role = {role: column_like(pattern, names) for role, pattern in ROLES.items()}
        self.names = [name for name in self.by_role.values() if name]
        self.counts = [name for name in COUNTS if name not in NEEDS or self.by_role[NEEDS[name]]]

    def add_counts(self, builder: ModelBuilder) -> Columns:
        columns = {role: builder.input(name).start if name else -1 for role, name in self.by_role.items()}
        return builder.add(host_counts_spec(WINDOW, **columns), builder.inputs, writes="hosts")


def alarm_table(changes: Sequence[Change]) -> Part:
    raised = Counter((change.device, change.signal or change.name) for change in changes if change.on)
    if not raised:
        return Verdict("These flows raise no alarm.")
    rows = [(device or "-", signal, count) for (device, signal), count in raised.most_common(MAX_LISTED)]
    cut = f"; these are the first {MAX_LISTED} rows" if len(raised) > MAX_LISTED else ""
    return Table("Alarms", ["Source", "About", "Alarms"], rows, f"{raised.total():,} in all{cut}.")
