"""What the two recipes for network flows share: each host's recent counts, and the list of alarms."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tuyere.engine import Change
from tuyere.model import StageSpec
from tuyere.stages.flows.hosts import COUNTS, READS
from tuyere_trainer.report.parts import Part, Table, Verdict
from tuyere_trainer.tables import Recording

WINDOW = 60.0  # seconds
MAX_LISTED = 20
_ADDRESS = r"(ip(v[46])?[\W_]*)?(?:{})[\W_]*(ip|addr|address|ip[\W_]*addr(ess)?|host)?"
SOURCE = re.compile(_ADDRESS.format("src|source") + r"|sa|saddr|id\.orig_h|host", re.I)
DESTINATION = re.compile(_ADDRESS.format("dst|dest|destination") + r"|da|daddr|id\.resp_h", re.I)
PORT = re.compile(r"(l4_)?(d|ds|dst|dest|destination)[\W_]*port|dp|id\.resp_p", re.I)
PATTERNS = {"destination": DESTINATION, "destination_port": PORT}


def column_like(pattern: re.Pattern[str], names: list[str]) -> str | None:
    return next((name for name in names if pattern.fullmatch(name.strip())), None)


class HostColumns:
    """For flows that have a source host and a time."""

    def __init__(self, recording: Recording) -> None:
        names = [name for name in recording.names if np.isfinite(recording.column(name)).any()]
        found = {role: column_like(PATTERNS.get(role) or re.compile(role), names) for role in READS}
        self.columns, self.needs = found, [name for name in found.values() if name]
        # The counts that mean something, and where each stands in the stage's matrix.
        self.counts = {name: j for j, (name, role) in enumerate(COUNTS.items()) if not role or found[role]}

    @staticmethod
    def can_count(recording: Recording) -> bool:
        return recording.clock != "rows" and recording.devices != [""]

    def stage(self, inputs: list[str]) -> StageSpec:
        columns = np.array([inputs.index(name) if name else -1 for name in self.columns.values()], np.int32)
        return StageSpec(
            kind="host_counts",
            reads=["inputs"],
            writes="hosts",
            settings={"window": WINDOW},
            arrays={"columns": columns},
        )


def alarm_table(changes: Sequence[Change]) -> Part:
    raised = Counter((change.device, change.signal or change.name) for change in changes if change.on)
    if not raised:
        return Verdict("These flows raise no alarm.")
    rows = [(device or "-", signal, count) for (device, signal), count in raised.most_common(MAX_LISTED)]
    note = f"{raised.total():,} in all" + (
        f"; these are the first {MAX_LISTED} rows." if len(raised) > MAX_LISTED else "."
    )
    return Table("Alarms", ["Source", "About", "Alarms"], rows, note)
