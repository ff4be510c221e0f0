"""Which recent counts a table of flows allows, and the stage that makes them."""

import re

import numpy as np

from tuyere.engine.stages.flows.hosts import COUNTS, READS
from tuyere.model import StageSpec
from tuyere_trainer.tables import Recording

WINDOW = 60.0  # seconds
_ADDRESS = r"(ip(v[46])?[\W_]*)?(?:{})[\W_]*(ip|addr|address|ip[\W_]*addr(ess)?|host)?"
SOURCE = re.compile(_ADDRESS.format("src|source") + r"|sa|saddr|id\.orig_h|host", re.I)
DESTINATION = re.compile(_ADDRESS.format("dst|dest|destination") + r"|da|daddr|id\.resp_h", re.I)
PORT = re.compile(r"(l4_)?(d|ds|dst|dest|destination)[\W_]*port|dp|id\.resp_p", re.I)
PATTERNS = {"destination": DESTINATION, "destination_port": PORT}


def column_like(pattern: re.Pattern[str], names: list[str]) -> str | None:
    return next((name for name in names if pattern.fullmatch(name.strip())), None)


class Counting:
    """For flows that have a source host and a time."""

    def __init__(self, recording: Recording) -> None:
        names = [name for name in recording.names if np.isfinite(recording.column(name)).any()]
        found = {role: column_like(PATTERNS.get(role) or re.compile(role), names) for role in READS}
        self._reads = list(found.values())
        self.needs = [name for name in self._reads if name]
        # The counts that mean something, and where each stands in the stage's matrix.
        self.counts = {name: j for j, (name, role) in enumerate(COUNTS.items()) if not role or found[role]}

    @staticmethod
    def is_possible(recording: Recording) -> bool:
        return recording.clock != "rows" and recording.devices != [""]

    def stage(self, inputs: list[str]) -> StageSpec:
        columns = np.array([inputs.index(name) if name else -1 for name in self._reads], np.int32)
        return StageSpec(
            kind="host_counts",
            reads=["inputs"],
            writes="hosts",
            settings={"window": WINDOW},
            arrays={"columns": columns},
        )
