"""The bank of detectors, which judges each device by a profile of its own normal running."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct, to_builtins

from tuyere.block import Floats, Indices
from tuyere.kernels import bank, tracks
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps

LEAST_WARM_ROWS = 200
PHASES = np.tile([0, np.pi / 2], bank.HARMONICS // 2)
FREQUENCIES = np.repeat(np.arange(1, bank.HARMONICS // 2 + 1), 2) * 2 * np.pi / 86_400


class Profile(NamedTuple):
    """The fields of each array are named in `kernels.bank` and `kernels.tracks`."""

    signals: Floats
    series: Floats
    falls: Floats  # a model without them has the same limits on both sides
    joint: Floats
    terms: Indices  # for each signal, the features that explain it; -1 ends the list
    weights: Floats
    modes: Floats  # their centres, as levels; rows of NaN are unused


class Settings(Struct, forbid_unknown_fields=True):
    devices: list[str]  # one for each profile; "" if training did not name its device
    template: Annotated[int, Meta(ge=0)]  # the profile that a new device adapts; it may follow the devices'
    period: Annotated[float, Meta(gt=0)]
    history: bool = True
    daily: bool = False  # the time of day is among the features
    warm_rows: Annotated[int, Meta(ge=2)] = LEAST_WARM_ROWS
    stale_after: float = 0.0  # seconds for which a missing signal keeps its evidence
    traced: bool = False  # the features and checks are written too


def bank_stage(profiles: Sequence[Profile], settings: Settings, reads: str) -> StageSpec:
    arrays = dict(zip(Profile._fields, map(np.stack, zip(*profiles, strict=True)), strict=True))
    return StageSpec(kind="bank", reads=[reads], writes="bank", settings=to_builtins(settings), arrays=arrays)


class Layout:
    """The stage's columns, for this many signals. Those from `features` on are there only if it is traced."""

    def __init__(self, signals: int) -> None:
        sizes = [1, 1, *[signals] * bank.KINDS, 2 * signals + bank.HARMONICS, signals]
        stops = np.cumsum([*sizes, 2 * signals * tracks.CHECKS, bank.JOINT_CHECKS]).tolist()
        columns = list(map(slice, [0, *stops], stops))
        self.score, self.duration, self.blame, self.expected, self.stuck, self.outside = columns[:6]
        self.features, self.levels, self.checks, self.joint = columns[6:]


def reference(columns: slice, first: int | None = None) -> str:
    """To some of the stage's columns, or to the `first` few of those."""
    return f"bank[{columns.start}:{columns.start + first if first else columns.stop}]"


def day_waves(steps: Steps) -> Floats:
    return np.asarray(np.sin(np.outer(steps.time_of_day, FREQUENCIES) + PHASES))


class Bank(Stage):
    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        settings, layout = self.settings(Settings), Layout(in_width)
        count = max(len(settings.devices), settings.template + 1)
        plain, whole = layout.features.start, layout.joint.stop
        self._profiles = {name: index for index, name in enumerate(settings.devices)}
        self._template, self._daily, self._warm_rows = settings.template, settings.daily, settings.warm_rows
        self.daily = settings.daily
        self.width = whole if settings.traced else plain
        self.state_width = bank.HEAD + in_width * bank.FIELDS
        self._scratch = None if settings.traced else np.empty(whole - plain)
        series = self.array("series", count, 2 * in_width, tracks.SERIES)
        falls = (
            self.array("falls", count, 2 * in_width, tracks.SIGNED)
            if "falls" in spec.arrays
            else series[..., : tracks.SIGNED].copy()
        )
        self._detect = bank.detect.bind(
            in_width,
            count,
            self.array("signals", count, in_width, bank.SIGNAL),
            series,
            falls,
            self.array("joint", count, bank.JOINT),
            self.indices("terms", count, in_width, bank.TERMS, least=-1, below=layout.features.stop - plain),
            self.array("weights", count, in_width, bank.TERMS),
            self.array("modes", count, bank.MODES, in_width),
            settings.period,
            settings.stale_after,
            settings.history,
            settings.daily,
            settings.traced,
            self.initial_state(None),
        )

    def initial_state(self, device: str | None) -> Floats:
        profile = None if device is None else self._profiles.get(device)
        if profile is None and device and list(self._profiles) == [""]:  # it may be the nameless one
            profile = -bank.TRIAL_ROWS
        state = np.zeros(self.state_width)
        state[bank.PROFILE] = self._template if profile is None else profile
        signals = state[bank.HEAD :].reshape(-1, bank.FIELDS)
        signals[:, bank.LAST] = np.nan
        if profile is None:
            signals[:, bank.OWN + tracks.TO_LEARN :: tracks.TRACK] = self._warm_rows
        else:
            signals[:, bank.OWN + tracks.GAIN :: tracks.TRACK] = 1
            signals[:, bank.OWN + tracks.MISSED :: tracks.TRACK] = tracks.PAUSE
        return state

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self.judge(steps, values, day_waves(steps) if self._daily else values, state, out)

    def judge(self, steps: Steps, values: Floats, waves: Floats, state: Floats, out: Floats) -> None:
        trace, rows = out if self._scratch is None else self._scratch, len(steps)
        self._detect(len(state), state, rows, steps.slot, steps.gap, steps.quality, values, waves, out, trace)
