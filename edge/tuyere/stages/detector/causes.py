"""Names the signals that are to blame at each row, and sorts them into events, each of which is one alarm.

A signal that is named soon after another, or that has shown signs since then, belongs to the same event.
One that goes wrong later begins a further event, so a standing alarm hides nothing. The first event is the
device's alarm, and a further one has that of the signal which began it.
"""

import math

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F64, I32, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.quality import NOT_RUNNING
from tuyere.stages import StageSettings, Step, stage_spec
from tuyere.stages.detector.attribution import Suspect, assign_blame
from tuyere.stages.detector.context import DetectorStage, clip, profile_of
from tuyere.stages.detector.features import feature_count
from tuyere.stages.detector.findings import Charted, Finding
from tuyere.stages.detector.pooling import CLEAR, LONGEST_LULL
from tuyere.stages.detector.series import CHARTS, FARTHEST, LEVEL, ONSET, RESIDUAL, SERIES

WEIGHT = 1 / 6  # of the newest row in a mean square
LAGGING = 1 / 16  # and in the one that a sudden rise is told by
SUDDEN = 4.0
JUMPED = 4.0  # added to the weight of a surprise that came with a jump of the signal's own level
NAMED_FOR = 4  # calm rows
HELD_FOR = 16  # after which its event may end
REMEMBERED_FOR = 200  # and for which it may come back unannounced, while any event stands
FIRST = -1  # an event; the others are numbered by the signal that began them
NONE = -2
TOGETHER = SERIES * CHARTS  # the reason when only a joint chart is out
LEAST_SHARE = 0.5  # of the greatest contribution, to be named then


class Member(Record):
    squares: Array[F64, SERIES]
    lagging: float  # its surprise
    jumped: float  # the share of a sudden residual by which its own level moved
    suspect_rows: float  # rows for which it has had some evidence
    calm: float  # rows since it was last blamed
    lulls: float  # all such rows since it joined its event; one that comes and goes is remembered longer
    event: float
    rank: float
    reason: float


class CauseState(Record):
    busy: float  # rows for which there is still something to remember
    since_joined: float  # rows
    since_named: float  # since any signal was named anew; until long after, events are still unfolding
    latest: float  # the event that was last joined
    holder: float  # the event that was last over its limit, which stands for as long as the score does
    edition: float  # goes up whenever the names change
    members: Array[Member, "signals"]


class Judged(Record):
    charted: Charted
    findings: Array[Finding, "signals"]
    score: float


class Named(Record):
    first: float  # the score of the first event
    edition: float
    further: Array[F64, "signals"]  # that of the event which each signal began
    event: Array[F64, "signals"]  # of each signal that is named, else NONE
    rank: Array[F64, "signals"]
    reason: Array[F64, "signals"]
    figure: Array[F64, "signals"]
    usual: Array[F64, "signals"]


@inline
def reset(own: CauseState) -> None:
    own.busy = own.since_joined = own.since_named = 0.0
    own.latest = NONE
    own.holder = FIRST
    for member in own.members:
        member.squares[LEVEL] = member.squares[RESIDUAL] = member.lagging = 0.0
        member.suspect_rows = member.lulls = member.jumped = 0.0
        member.calm = NAMED_FOR
        member.event = NONE


@inline
def has_jumped(member: Member, judged: Judged, j: int, surprise: float) -> float:
    """Signals that predict each other go out together. It is the one whose level moved that tells."""
    residual = judged.findings[j].series[RESIDUAL]
    jump = judged.charted.jump[j]
    if not residual.evidence > ONSET:
        member.jumped = 0.0
    elif residual.evidence > 1 and surprise > SUDDEN * member.lagging and jump * residual.departure > 0:
        member.jumped = max(member.jumped, min(jump / residual.departure, 1.0))
    return member.jumped


@inline
def weigh_suspects(own: CauseState, judged: Judged, suspects: Suspect) -> None:
    for j, suspect in enumerate(suspects):
        suspect.excess = suspect.surprise = suspect.blame = 0.0
        suspect.witness = j
        squares = own.members[j].squares
        for series, standing in enumerate(judged.findings[j].series):
            if math.isfinite(standing.departure):
                square = clip(standing.departure, FARTHEST) ** 2
                squares[series] += (WEIGHT if own.busy else 1.0) * (square - squares[series])
            else:  # what it did is still in the others' charts
                squares[series] *= 1 - LAGGING
            if squares[series] > 0:  # without a residual, its level must do
                suspect.excess = max(squares[series] - standing.variance, 0.0)
                suspect.surprise += suspect.excess / standing.variance
        suspect.surprise *= 1 + JUMPED * has_jumped(own.members[j], judged, j, suspect.surprise) ** 2


@inline
def blame_signals(terms: I32, weights: F64, judged: Judged, suspects: Suspect) -> None:
    for j, evidence in enumerate(judged.charted.evidence):
        series = judged.findings[j].series
        if series[RESIDUAL].evidence > CLEAR:
            assign_blame(terms, weights, suspects, j, series[RESIDUAL].evidence)
        if math.isnan(series[LEVEL].evidence):  # it has gone missing since
            suspects[j].blame = max(suspects[j].blame, evidence)
        else:
            suspects[j].blame = max(suspects[j].blame, series[LEVEL].evidence)


@inline
def join(own: CauseState, j: int, witness: int, suspects: Suspect, window: float) -> None:
    """The more signals the standing events have, the longer they may go on spreading.

    It is the `witness` that must have news, since blame that only moves is no new event.
    """
    member = own.members[j]
    seen = own.members[witness]
    surprise = suspects[witness].surprise
    first_stands = False
    spreading = worst = 0.0
    for other in own.members:
        if other.event != NONE:
            first_stands = first_stands or (other.event == FIRST and other.calm < HELD_FOR)
            spreading += window
            worst = max(worst, other.rank)
    is_new = surprise > SUDDEN * seen.lagging or seen.suspect_rows < own.since_joined - spreading
    is_worse = suspects[j].surprise > SUDDEN * worst and own.since_joined > window
    if own.latest == NONE or is_worse or (is_new and own.since_named > spreading):
        own.latest = j if first_stands else FIRST
    member.event = own.latest
    own.since_joined = member.lulls = member.calm = 0.0


@inline
def join_kin(own: CauseState, j: int, kin: I32) -> bool:
    """A signal and its spells are never two events."""
    member = own.members[j]
    for k, other in enumerate(own.members):
        if k != j and kin[k] == kin[j] and other.event != NONE and other.calm < HELD_FOR:
            member.event = other.event
            member.lulls = member.calm = 0.0
            return True
    return False


@inline
def name_signals(own: CauseState, judged: Judged, suspects: Suspect, kin: I32, window: float) -> bool:
    """True if any is named."""
    any_named = False
    own.since_joined += 1
    own.since_named += 1
    memory = 0.0
    for member in own.members:
        memory += window * (member.event != NONE)
    for j, suspect in enumerate(suspects):
        member = own.members[j]
        was_named = member.calm < NAMED_FOR
        evidence = judged.charted.evidence[j]
        member.suspect_rows = member.suspect_rows + 1 if max(evidence, suspect.blame) > ONSET else 0.0
        if suspect.blame > (CLEAR if was_named else 1):
            is_worse = member.calm > LONGEST_LULL and suspect.surprise > SUDDEN * member.rank
            if (member.event == NONE or is_worse) and not join_kin(own, j, kin):
                join(own, j, j if evidence > 1 else int(suspect.witness), suspects, window)
            member.lulls += member.calm
            if not was_named:
                own.since_named = 0.0
            member.calm = 0.0
            member.rank = 1e-9 + suspect.surprise + suspect.blame
            member.reason = judged.findings[j].reason
        else:
            member.calm += 1
            if member.calm > max(memory, REMEMBERED_FOR) + member.lulls:
                member.event = NONE
        member.lagging += LAGGING * (suspect.surprise - member.lagging)
        own.edition += was_named != (member.calm < NAMED_FOR)
        any_named = any_named or member.calm < NAMED_FOR
    return any_named


@inline
def name_contributors(own: CauseState, contributions: F64, suspects: Suspect) -> None:
    """When only a joint chart is out."""
    most = 0.0
    for contribution in contributions:
        most = max(most, contribution)
    for j, member in enumerate(own.members):
        if contributions[j] >= LEAST_SHARE * most > 0:
            member.calm = 0.0
            member.rank = suspects[j].surprise + contributions[j]
            member.reason = TOGETHER
            member.event = own.holder
    own.latest = own.holder
    own.since_named = 0.0
    own.edition += 1


@inline
def raise_score(named: Named, event: float, score: float) -> None:
    if event == FIRST:
        named.first = max(named.first, score)
    elif 0 <= event < len(named.further):
        named.further[int(event)] = max(named.further[int(event)], score)


@inline
def score_events(own: CauseState, suspects: Suspect, score: float, named: Named) -> None:
    """An event is held through a lull, so that one which comes and goes is one alarm."""
    strongest = 1.0
    named.first = 0.0
    for j, member in enumerate(own.members):
        blame = suspects[j].blame if member.calm == 0 else 0.0
        if blame > strongest:
            strongest = blame
            own.holder = member.event
        if member.calm < HELD_FOR:
            raise_score(named, member.event, min(max(blame, CLEAR + 0.01), score))
    raise_score(named, own.holder, score)
    for member in own.members:
        if 0 <= member.event < len(suspects) and not named.further[int(member.event)]:
            member.event = own.holder  # its own has ended


@kernel
def find_causes(
    terms: Array[I32, "profiles signals terms"],
    weights: Array[F64, "profiles signals terms"],
    kin: Array[I32, "signals"],
    window: float,
    suspects: Array[Suspect, "signals"],
    state: Array[CauseState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[Judged, "rows"],
    out: Array[Named, "rows"],
) -> None:
    for row, step in enumerate(steps):
        judged = values[row]
        context = judged.charted.context
        own = state[step.slot]
        named = out[row]
        score = named.first = judged.score
        if own.busy and (context.independent or step.quality == NOT_RUNNING):
            reset(own)
        for j in range(len(suspects)):
            named.further[j] = 0 * score
        if score > ONSET or (own.busy and not math.isnan(score)):
            profile = profile_of(context, len(terms))
            weigh_suspects(own, judged, suspects)
            blame_signals(terms[profile], weights[profile], judged, suspects)
            if not name_signals(own, judged, suspects, kin, window) and score > 1:
                name_contributors(own, judged.charted.contribution, suspects)
            score_events(own, suspects, score, named)
            own.busy = NAMED_FOR if score > CLEAR else max(own.busy - 1, 1.0 if score > ONSET else 0.0)
            if not own.busy:
                reset(own)
        named.edition = own.edition
        for j, member in enumerate(own.members):
            named.event[j] = member.event if member.calm < NAMED_FOR else NONE
            named.rank[j] = member.rank
            named.reason[j] = member.reason
            named.figure[j] = judged.findings[j].figure
            named.usual[j] = judged.findings[j].usual


class CauseSettings(StageSettings):
    window: float  # rows within which signals that go wrong are one event


class Causes(DetectorStage):
    """Reads the charts' `charted` and `findings`, and then the score.

    `kin` has the signal that each spell is of; any other signal is its own.
    """

    settings: CauseSettings

    def load(self) -> None:
        signals = self.array("weights", None, None, None).shape[1]
        self.indices("terms", None, None, None, least=-1, below=feature_count(signals, rich=True))
        self.bind_profiles(find_causes, suspects=Suspect.zeros(signals))

    def initial_state(self, device: str | None) -> Floats:
        state = np.zeros(self.state_width)
        self.cool(state)
        return state

    def cool(self, state: Floats) -> None:
        state[:] = 0
        own = self.view("state", state)
        own.latest = own.members.event = NONE
        own.members.calm = NAMED_FOR
        own.holder = FIRST


def causes_spec(window: float, terms: np.ndarray, weights: np.ndarray, kin: np.ndarray) -> StageSpec:
    return stage_spec("causes", CauseSettings(window), terms=terms, weights=weights, kin=kin)
