"""A model is data: inputs, a chain of stages, and which of their columns are outputs and alarms.

Stages read and write named matrices, with a row for each step. Two are there from the start: `inputs`
(NaN where missing) and `ages` (seconds since each input's last valid reading, less any break in the
device's whole stream; 0 if it is new in this step).
A reference is a matrix's name, or some of its columns: `lags`, `lags[0]`, `lags[1:9]`.

A field that is added to a released format is UNSET by default, and so left out of the file. Then a model that
does without it keeps its fingerprint, and with that its checkpoints, and older gateways still take it.
"""

from typing import Annotated, Any, Literal

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType, field

from tuyere.text import listed

MAX_INPUTS = 5000

Reference = str
Seconds = Annotated[float, Meta(ge=0)]
RowCount = Annotated[int, Meta(ge=1, le=2**53)]  # kernels count in floats
Priority = Literal["low", "medium", "high", "critical"]


class Part(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Input(Part, kw_only=True):
    name: str
    unit: str = ""
    text: bool = False  # its readings are codes of text; see `block.code_of`
    hold: Seconds = 60.0  # how long a reading stands without a new one
    optional: bool = False  # may never come, and is neither held nor waited for
    lasting: bool | UnsetType = UNSET  # a new batch begins with its device's last reading, while that holds
    longest_gap: Seconds | UnsetType = UNSET  # for which a batch in training went without it
    low: float | None = None  # the range seen in training
    high: float | None = None
    change: float | None = None  # the mean size of its change from one reading to the next
    codes: list[float] | UnsetType = UNSET  # readings by which a logger says that it has none


class Timing(Part, kw_only=True):
    period: Seconds | None = None  # the usual time between steps; None if training had no clock
    spacing: Seconds = 0.0  # readings that come sooner than this after a step are merged into the next
    silence: Seconds | None = None  # a device that is silent this long is stale
    firm_silence: bool = False  # else, with no period, a slow device is given longer
    events: bool = False  # every row stands alone: nothing is held, merged or put in order
    zone: str | None = None  # the clock of the daily cycle; None follows the gateway's own
    batch: str | None = None  # the input whose every value has a state and time order of its own


class StageSpec(Part, kw_only=True):
    kind: str  # a key of `stages.STAGES`
    reads: list[Reference] = []  # joined side by side
    writes: str = ""
    settings: dict[str, Any] = {}
    arrays: dict[str, np.ndarray] = {}


class Wording(Part, kw_only=True):
    """Why each signal is a cause. A phrase may use $signal, $value, $expected, and the keys of `figures`."""

    reason: Reference  # an index into the phrases
    phrases: list[str]
    figures: dict[str, Reference] = {}  # in the signal's unit, but for `ratio`
    units: list[str] = []  # of each signal, if any has one
    spells: dict[str, str] = {}  # the signals that are logarithms of spells, each with the one that cycles
    spell_phrases: list[str] = []


class Explanation(Part, kw_only=True):
    """Where an alarm finds its causes. Each reference has a column for each of `signals`."""

    signals: list[str]
    contribution: Reference = field(name="blame")  # higher is more responsible
    actual: Reference
    expected: Reference | None = None  # NaN where there is no one expected value
    # With it, a condition names the signals whose event is its place in its rule; -1 if it has no signal.
    # Without it, the greatest contributions are, or else the condition's own signal.
    event: Reference | UnsetType = UNSET
    wording: Wording | UnsetType = UNSET


class AlarmRule(Part, kw_only=True):
    """One condition for each column that it reads.

    A NaN level leaves a condition as it is, unless the row is `not-running`, which clears it.
    """

    name: str
    reads: Reference
    signals: list[str] = []  # names the columns; without it there is one, about the whole device
    limit: float | list[float]  # one, or one for each column
    below: bool = False
    deadband: Annotated[float, Meta(ge=0)] = 0.0  # how far back past the limit the level must go to clear
    on_delay: Seconds = 0.0
    off_delay: Seconds = 0.0
    timed: bool | UnsetType = UNSET  # a level stands until the next, so its delays run out between readings
    on_rows: RowCount = 1
    off_rows: RowCount = 1
    expires: Seconds | None = None  # clears by itself when the device has been silent this long
    needs_level: bool = False  # clears at once when the level is unknown
    reports_peak: bool = False  # its score and message follow the worst level so far, such as a count
    # One column, or one for each of the rule's. If it changes while the condition holds, there is news.
    edition: Reference | UnsetType = UNSET
    renews: bool | UnsetType = UNSET  # and that is announced like a new alarm
    advisory: bool | UnsetType = UNSET  # it does not put its device in alarm
    priority: Priority = "medium"
    # May use $device, $signal, $level, $limit, $causes, $duration, and the keys of `details`.
    message: str = "$signal $level, limit $limit"
    if_lasted: str | UnsetType = UNSET  # goes at ${if_lasted} or at the end, unless $duration is no time
    # One column, or one for each of the rule's. `duration`, in seconds, replaces the delay waited.
    details: dict[str, Reference] = {}
    words: dict[str, list[str]] = {}  # for a detail that is an index: what each number stands for
    explanation: Explanation | None = None


class KnownAnswers(Part, kw_only=True):
    """Rows of one device and their outputs, which every load must reproduce."""

    device: str
    time: np.ndarray
    values: np.ndarray
    outputs: np.ndarray


class Model(Part, kw_only=True):
    task: str
    method: str = ""
    inputs: Annotated[list[Input], Meta(min_length=1, max_length=MAX_INPUTS)]
    timing: Timing
    stages: list[StageSpec] = []
    outputs: dict[str, Reference] = {}  # one column each: `score`; or `value`, `low`, `high`; or `label`
    classes: list[str] = []  # what the numbers in `label` stand for
    target: str = ""  # what `value` is: the last level of its topic
    unit: str = ""  # of `value`
    alarms: list[AlarmRule] = []
    table_options: dict[str, Any] = {}  # how its training tables were read
    options: dict[str, Any] = {}  # how it was trained
    summary: dict[str, Any] = {}  # what training found, for people and reports
    known: KnownAnswers | None = None
    former_fingerprint: str | UnsetType = UNSET  # before its migration, as in older checkpoints; never stored

    def __repr__(self) -> str:
        names = listed((signal.name for signal in self.inputs), most=8)
        return f"<{self.task} model ({self.method}): {names} -> {', '.join(self.outputs)}>"
