"""Runs one device's rows through the gateway's own stages, so that training sees what they will."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property, lru_cache
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats
from tuyere.stages import Chain, Columns, Steps
from tuyere.stages.detector.adaptation import Rehearsed
from tuyere.stages.detector.adaptive_limits import LawSettings
from tuyere.stages.detector.control_charts import ChartSettings
from tuyere.stages.detector.features import KNOTS, MODES, SLOTS, Slot
from tuyere.stages.detector.pooling import JointLimits
from tuyere.stages.detector.profile import Detector, Profile
from tuyere.stages.detector.regression import RegressionSettings
from tuyere.stages.detector.scaling import Scaling
from tuyere.stages.detector.sensor_checks import Sensor, SensorSettings
from tuyere.stages.detector.series import SERIES, ChartLimits
from tuyere_trainer.modelling.splits import block_slices
from tuyere_trainer.recipes.anomaly.residual_models import FOLDS, TERMS

LEAST_DAYS = 3  # to learn a daily cycle from
LEAST_RICH_ROWS = 300  # to learn lags and bends from
MOST_RICH_SIGNALS = 150  # since the work of choosing among them grows with the square of this
NEVER_FORGETS = 1e6  # days
BLOCK_CELLS = 2**17


class Manner(NamedTuple):
    """How all of a model's devices are read and judged."""

    period: float
    run_length: float  # rows to a false alarm
    independent: bool
    zone: tzinfo | None  # None if the time of day means nothing
    slack: float  # seconds by which the plant's clock may come to differ from that zone's
    day: float  # the seconds after which the detector adapts; 0 for never
    tail: float  # of the law of its limits


@dataclass(frozen=True)
class DeviceRows:
    """A device's aligned rows."""

    time: Floats
    values: Floats
    resolution: Floats  # of each signal
    turns: Floats  # of the angles; NaN for other signals
    spells: int  # the last signals are, and predict no other
    sound: np.ndarray  # the user says that these rows are no fault
    manner: Manner

    @cached_property
    def daily(self) -> bool:
        return self.manner.zone is not None and float(np.ptp(self.time)) >= LEAST_DAYS * 86_400

    @property
    def rich(self) -> bool:
        rows, signals = self.values.shape
        worth = self.daily or signals > 1
        return (
            worth and rows >= LEAST_RICH_ROWS and signals <= MOST_RICH_SIGNALS and not self.manner.independent
        )


class TracedChain(Chain):
    """The detector's stages for one device. They see each later change to `profile` and `schedules`."""

    def __init__(self, signals: int, manner: Manner, daily: bool, rich: bool) -> None:
        super().__init__(signals)
        self.profile = Profile(
            Sensor.zeros(signals),
            bias=np.zeros(signals),
            terms=np.zeros((signals, TERMS), np.int32),
            weights=np.zeros((signals, TERMS)),
            modes=np.zeros((MODES, signals)),
            knots=np.zeros((signals * rich, KNOTS)),
            schedule_of=np.full(signals * rich, -1, np.int32),
            scalings=Scaling.zeros(signals),
            charts=ChartLimits.zeros(SERIES, signals),
            rehearsed=Rehearsed.zeros(SERIES, signals),
            joint=JointLimits.zeros(signals=signals),
        )
        self.schedules = Slot.zeros(signals * rich * daily, SLOTS)
        sensors = SensorSettings([""] * signals, ["traced"], 0, manner.period, manner.independent)
        law = LawSettings(manner.tail, memory=NEVER_FORGETS)
        detector = Detector(
            Profile(*(array[None] for array in self.profile)),
            self.schedules,
            replace(sensors, day=manner.day),
            RegressionSettings(daily, manner.period, manner.slack, traced=True),
            ChartSettings(law=law, prompt=True, follows=False, traced=True),
        )
        self.written = detector.add_to(self, self.columns["inputs"])
        self.runs = [self.runner(link) for link in self.links]
        self.starts = [link.stage.initial_state("traced")[None] for link in self.links]


@lru_cache(8)
def _traced_chain(thread: int, *form: Any) -> TracedChain:
    """Building one takes half as long as fitting a small device, so a thread's devices share it."""
    return TracedChain(*form)


class Tracer:
    """It begins with a profile that finds no fault."""

    def __init__(self, device: DeviceRows) -> None:
        self._values = device.values
        self._chain = _traced_chain(
            get_ident(), device.values.shape[1], device.manner, device.daily, device.rich
        )
        self.written = self._chain.written
        self.schedules = self._chain.schedules
        self.steps = Steps.of(device.time, np.maximum(np.diff(device.time, prepend=device.time[:1]), 0))
        if device.daily:
            self.steps.set_time_of_week(device.manner.zone)

        self.profile = profile = self._chain.profile
        profile.sensors[...] = profile.scalings[...] = profile.bias[...] = profile.modes[...] = np.nan
        profile.charts[...] = profile.rehearsed[...] = profile.joint[...] = profile.weights[...] = 0
        profile.terms[...] = profile.schedule_of[...] = -1

    def _run(self, columns: Columns, rows: slice, states: list[Floats]) -> Floats:
        """Only the stages up to the one that writes them."""
        chain = self._chain
        needed = 1 + [link.stage.spec.writes for link in chain.links].index(columns.matrix)
        values = self._values[rows]
        steps = Steps(self.steps.cells[rows].copy())
        found = np.empty((len(values), columns.count))
        for block in block_slices(len(values), 1 + len(values) * chain.width // BLOCK_CELLS):
            table = np.empty((block.stop - block.start, chain.width))
            table[:, chain.places["inputs"]] = values[block]
            for run, state in zip(chain.runs[:needed], states, strict=False):
                run(steps[block], table, state)
            found[block] = table[:, chain.place_of(columns)]
        return found

    def trace(self, columns: Columns, use: Callable[[int], None] | None = None) -> Floats:
        """`use` is called before each fold of the rows, to set what was fitted to the others."""
        self._states = [start.copy() for start in self._chain.starts]
        if not use:
            return self._run(columns, slice(None), self._states)
        parts = []
        for number, fold in enumerate(block_slices(len(self.steps), FOLDS)):
            use(number)
            parts.append(self._run(columns, fold, self._states))
        return np.concatenate(parts)

    def state_of(self, columns: Columns) -> Any:
        """That of the stage which writes them, after the last trace."""
        place = [link.stage.spec.writes for link in self._chain.links].index(columns.matrix)
        return self._chain.links[place].stage.view("state", self._states[place][0])
