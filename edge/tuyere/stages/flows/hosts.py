"""What each host did lately."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from tuyere.block import Floats
from tuyere.kernels import flows, timers
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps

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


class Peers(Struct, forbid_unknown_fields=True):
    peers: Annotated[int, Meta(ge=1, le=256)]  # that are followed for each host


class HostTimers(Stage):
    """The host's longest run of evenly spaced calls to a peer that is not `known`, its gap and its port.

    `columns` says where the destination and its port stand.
    """

    width = timers.WRITTEN

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        peers, known = self.settings(Peers).peers, self.array("known", None)
        columns = self.indices("columns", 2, below=in_width).tolist()
        self.state_width = peers * timers.FIELDS
        self._time = timers.time_calls.bind(in_width, *columns, len(known), known, peers)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._time(state, len(steps), steps.slot, steps.time, values, out)


class Known(Struct, forbid_unknown_fields=True):
    hosts: list[str]
    margin: Annotated[float, Meta(gt=0)]


class HostLimits(Stage):
    """Compares counts with each host's own limits, which are `margin` times `usual` plus `slack`.

    Writes the worst ratio to a limit, then each ratio, then each usual count. The last row of `usual` is for
    hosts that training never saw: a stranger gets no time to make its behaviour look normal.
    """

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        known = self.settings(Known)
        self.width, self.state_width = 1 + 2 * in_width, in_width
        self._rows = {host: row for row, host in enumerate(known.hosts)}
        self._usual = self.array("usual", len(known.hosts) + 1, in_width)
        self._compare = flows.compare.bind(in_width, self.array("slack", in_width), known.margin)

    def initial_state(self, device: str | None) -> Floats:
        return np.array(self._usual[-1 if device is None else self._rows.get(device, -1)])

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._compare(state, len(steps), steps.slot, values, out)
