"""What each host did lately."""

from typing import Annotated

from msgspec import Meta, Struct

from tuyere.block import Floats
from tuyere.engine.stages.stage import Stage
from tuyere.engine.steps import Steps
from tuyere.kernels import flows
from tuyere.model import StageSpec

READS = "destination", "destination_port", "packets_back", "bytes_out"
# Each column written, and the one read without which it says nothing.
COUNTS = {
    "host_flows": None,
    "host_unanswered": "packets_back",
    "host_bytes": "bytes_out",
    "host_destinations": "destination",
    "host_ports": "destination_port",
    "repeat_gap": "destination",
}


class Window(Struct, forbid_unknown_fields=True):
    window: Annotated[float, Meta(ge=1, le=86_400)]


class HostCounts(Stage):
    """COUNTS over the last `window` seconds. `columns` says where each of READS stands, or is -1."""

    width = flows.COUNTS
    state_width = flows.HOST_STATE

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        columns = self.indices("columns", len(READS), below=in_width, least=-1)
        self._count = flows.count_hosts.bind(self.settings(Window).window, columns, in_width)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._count(state, len(steps), steps.slot, steps.time, values, out)
