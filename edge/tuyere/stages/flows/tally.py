"""For each watched class, the flows of a host's episode once that is confirmed, and else 0.

It is a leaky bucket. Each flow of the class is one unit of evidence and each other flow takes `leak` away, so
mistakes at the usual rate never add up. An episode ends when no evidence is left, or after `quiet` seconds.
"""

import math
from typing import Annotated

from msgspec import Meta

from tuyere.block import Floats, Indices
from tuyere.kernels import F64, I32, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Step, stage_spec
from tuyere.stages.flows.host_counts import advance

RIVALRY = 0.25  # so a class needs a fifth of a host's flagged flows, and an attack's strays raise nothing


class Episode(Record):
    flows: float
    evidence: float
    latest: float
    confirmed: float


class HostEpisodes(Record):
    clock: float
    episodes: Array[Episode, "classes"]


@kernel
def tally(
    watched: Array[I32, "classes"],
    leak: Array[F64, "classes"],
    least: float,
    quiet: float,
    state: Array[HostEpisodes, "slots"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows"],  # each flow's class
    out: Array[F64, "rows classes"],
) -> None:
    for row, step in enumerate(steps):
        host = state[step.slot]
        label = values[row]
        clock = host.clock = advance(host.clock, step.time)
        flagged = False
        for each in watched:
            flagged = flagged or label == each
        for j, episode in enumerate(host.episodes):
            if episode.evidence <= 0 or abs(clock - episode.latest) > quiet:
                episode.flows = episode.evidence = episode.confirmed = 0.0
            if label == watched[j]:
                episode.flows += 1
                episode.evidence = min(episode.evidence + 1, 4 * least)
                episode.latest = clock
                if episode.evidence > least - 1:
                    episode.confirmed = 1
            elif flagged and not episode.confirmed:
                episode.evidence -= RIVALRY
            elif not flagged and not math.isnan(label):
                episode.evidence -= leak[j]
            out[row, j] = episode.flows * episode.confirmed


class TallySettings(StageSettings):
    least: Annotated[float, Meta(ge=1)]  # flows that confirm an episode
    quiet: Annotated[float, Meta(gt=0)]  # seconds that end one


class Tally(Stage):
    settings: TallySettings

    def load(self) -> None:
        self.bind(tally)
        self.indices("watched", None, below=2**31 - 1)


def tally_spec(watched: Indices, leak: Floats, least: float, quiet: float) -> StageSpec:
    return stage_spec("tally", TallySettings(least, quiet), watched=watched, leak=leak)
