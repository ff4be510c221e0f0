"""The detector's live baseline of one device, taken to the signals' own units and back.

A level is kept as its `mean`, and the `deviation` and `noise` to which its limits are scaled. A residual has
those two as well, beside the share of the level's deviation that is `unexplained`, and the `wave`s of
the day that were taken off. But its mean belongs to one regression. That is linear, so another model works
out its own from the signals' `anchor`s, which together are one normal row.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tuyere.block import Floats
from tuyere.stages import Stage
from tuyere.stages.detector.baseline import MARGIN, Baseline
from tuyere.stages.detector.control_charts import ControlCharts
from tuyere.stages.detector.drift import Drift
from tuyere.stages.detector.features import EXTRAS, FIRST_HINGE, FIRST_LAG, WAVES, first_extra, sources_of
from tuyere.stages.detector.newcomers import SHIFTED, far_off, restless, unsteadiness
from tuyere.stages.detector.regression import Regression
from tuyere.stages.detector.sensor_checks import Sensor, SensorChecks
from tuyere.stages.detector.series import LEVEL, RESIDUAL, ChartLimits
from tuyere.stages.live_baseline import Learnt, LiveBaseline

AS_TRAINED = Baseline.view(Baseline.pack(gain=1))
UNLEARNT = Baseline.zeros()


class DetectorBaseline(LiveBaseline):
    def __init__(self, device: str, stages: list[Any], states: list[Floats], drift: Any) -> None:
        self._drift = drift  # each signal's state of it, if the model has any
        self._checks: SensorChecks = stages[0]
        self._regression: Regression = stages[1]
        self._charts: ControlCharts = stages[2]
        self._state, regression, self._charted = (
            stage.view("state", state) for stage, state in zip(stages, states, strict=True)
        )
        self._features = regression.signals
        self.signals = self._checks.settings.signals
        self.warm_rows = self._checks.settings.warm_rows
        self.trained = self._checks.has_profile(device)

    @staticmethod
    def of(device: str, states: Sequence[tuple[Stage, Floats]]) -> "DetectorBaseline | None":
        """None unless the model has the three stages once each, for the same signals and devices."""
        kinds = [SensorChecks, Regression, ControlCharts]
        own = [(stage, state) for stage, state in states if type(stage) in kinds]
        stages = [stage for stage, _ in own]
        sizes = {(stage.sizes["signals"], stage.sizes["profiles"]) for stage in stages}
        if list(map(type, stages)) != kinds or len(sizes) > 1:
            return None
        drifts = (stage.view("state", state) for stage, state in states if isinstance(stage, Drift))
        drift = next((each for each in drifts if len(each) == stages[0].in_width), None)
        return DetectorBaseline(device, stages, [state for _, state in own], drift)

    def _own(self, stage: Stage, array: str) -> Any:
        """The device's profile's part of one of the model's arrays."""
        profiles = stage.spec.arrays[array]
        return profiles[int(self._state.profile) % len(profiles)]

    def _predicted(self) -> Any:
        return self._own(self._regression, "terms")[:, 0] >= 0

    def _waves(self) -> Floats:
        """For each harmonic of the day, its weight in each signal's regression."""
        terms, weights = (self._own(self._regression, name) for name in ("terms", "weights"))
        first = 2 * len(self.signals)
        return np.array([(weights * (terms == first + k)).sum(axis=1) for k in range(WAVES)])

    def _series(self) -> list[tuple[str, Any, Any]]:
        """For levels and for residuals: how their figures' names begin, their baselines and spreads."""
        spreads = ChartLimits.view(self._own(self._charts, "limits")).spread
        return list(
            zip(["", "residual "], [self._state.baselines, self._charted.baselines], spreads, strict=True)
        )

    def rows_left(self) -> float:
        if not self._state.warm_rows:
            return math.inf
        predicted = self._predicted()
        shifts = self._features.shift[self._features.replaced != 0]
        learning = self._state.baselines, self._charted.baselines[predicted], shifts
        seen = np.concatenate([baselines.seen[baselines.gain == 0] for baselines in learning])
        return self.warm_rows - float(seen.max(initial=-math.inf))

    @np.errstate(all="ignore")
    def figures(self) -> tuple[Learnt, Learnt]:
        sensors = Sensor.view(self._own(self._checks, "sensors"))
        centre, scale = sensors.centre, sensors.scale
        features = self._features
        (_, levels, _), (_, residuals, residual_spread) = series = self._series()
        learnt = (
            np.array([levels.gain, residuals.gain]) if self._state.warm_rows else np.ones((2, len(scale)))
        )
        learnt[RESIDUAL, ~self._predicted()] = 0
        gains = np.where(learnt == 0, np.nan, learnt)
        columns = {
            "mean": np.where(learnt[LEVEL], centre + scale * levels.offset, np.nan),
            "residual mean": np.where(learnt[RESIDUAL], scale * residuals.offset, np.nan),
            "unexplained": np.where(learnt[RESIDUAL], residual_spread.deviation, np.nan),
        }
        for (prefix, _, spread), gain in zip(series, gains, strict=True):
            columns[f"{prefix}deviation"] = scale * spread.deviation / gain
            columns[f"{prefix}noise"] = scale / spread.per_noise / gain
        for k, weights in enumerate(self._waves()):
            columns[f"wave {k}"] = np.where(learnt[RESIDUAL], scale * weights, np.nan)
        shifted = np.where(features.shift.gain == 0, np.nan, features.anchor + features.shift.offset)
        columns["anchor"] = centre + scale * np.where(features.replaced, shifted, levels.offset)

        found: tuple[Learnt, Learnt] = {}, {}
        for j in np.flatnonzero(np.isfinite(columns["mean"])).tolist():
            known = {name: float(column[j]) for name, column in columns.items() if np.isfinite(column[j])}
            found[bool(gains[LEVEL, j] == 1)][self.signals[j]] = known
        return found

    @np.errstate(all="ignore")
    def adopt(self, learnt: Learnt, trained: Learnt, in_alarm: bool) -> None:
        def column(name: str, figures: Learnt = trained | learnt) -> Floats:
            return np.array([figures.get(signal, {}).get(name, np.nan) for signal in self.signals])

        sensors = Sensor.view(self._own(self._checks, "sensors"))
        centre, scale = sensors.centre, sensors.scale
        (_, levels, _), (_, _, residual_spread) = series = self._series()
        means = (column("mean") - centre) / scale
        unknown = (levels.gain == 0) & (self._state.warm_rows != 0)
        differs = unknown | ~np.isclose(means, levels.offset, rtol=1e-9, atol=1e-9)
        taken = np.isfinite(means) & np.where(np.isnan(column("mean", learnt)), unknown & in_alarm, differs)
        if not taken.any():
            return
        self._judge_singly()
        self._restart(taken)
        # A residual grows if this regression explains less than the other, or expects another daily cycle.
        worse = np.maximum(residual_spread.deviation / column("unexplained"), 1)
        waves = np.nan_to_num([column(f"wave {k}") for k in range(WAVES)]) / scale
        misfit = MARGIN * np.sqrt(((waves - self._waves()) ** 2).sum(axis=0) / 2)
        for (prefix, baselines, spread), times, more in zip(series, (1, worse), (0, misfit), strict=True):
            deviation, noise = (times * column(prefix + name) / scale for name in ("deviation", "noise"))
            gain = np.minimum(spread.deviation / np.hypot(deviation, more), 1 / (spread.per_noise * noise))
            baselines.gain[taken] = np.nan_to_num(gain[taken])
        levels.offset[taken] = means[taken]

        self._place_residuals((column("anchor") - centre) / scale, column("residual mean") / scale, in_alarm)

    def _place_residuals(self, anchors: Floats, former: Floats, in_alarm: bool) -> None:
        """A signal that is still to be learnt is treated as a replaced sensor."""
        levels, residuals = self._state.baselines, self._charted.baselines
        anchors = np.where(levels.gain == 0, 0, np.where(np.isnan(anchors), levels.offset, anchors))
        offsets, exact = self._residuals_at(anchors)
        # The time spent in each mode is not known. Learning again is safe only if the device is sound.
        doubtful = ~exact & (levels.gain != 0) & (levels.gain != 1)
        offsets[doubtful] = former[doubtful] if in_alarm else np.nan
        known = np.isfinite(offsets)
        residuals.offset = offsets
        residuals[~known | (residuals.gain == 0)] = UNLEARNT
        features = self._features
        features[:] = 0
        features.anchor = anchors
        features.replaced = known & (levels.gain == 0)
        features.residual.offset[known] = offsets[known]
        features.residual.gain = known
        self._relearn_dependents(np.flatnonzero(~known & (levels.gain == 0)).tolist())

    def _residuals_at(self, anchors: Floats) -> tuple[Floats, Any]:
        """NaN where there is no regression. Also says which of them are straight lines in the levels."""
        bias, terms, weights = (self._own(self._regression, name) for name in ("bias", "terms", "weights"))
        count = len(anchors)
        extras = np.zeros((count, EXTRAS))
        extras[:, FIRST_LAG:FIRST_HINGE] = anchors[:, None]
        features = np.concatenate([anchors, np.zeros(count + WAVES), extras.ravel()])
        expected = bias + np.where(terms >= 0, weights * features[terms], 0).sum(axis=1)
        extra = terms - first_extra(count)
        bent = ((terms >= count) & (terms < 2 * count)) | ((extra >= 0) & (extra % EXTRAS >= FIRST_HINGE))
        return anchors - expected, ~bent.any(axis=1)

    def relearn(self, signals: Collection[str]) -> None:
        places = self.places(signals)
        if not places:
            return
        self._judge_singly()
        features = self._features
        # The others show where the old sensors would read, if there are any.
        predicted = self._predicted() & np.delete(self._state.baselines.gain, places).any()
        for j in places:
            if not features.replaced[j]:
                features.anchor[j] = self._state.baselines.offset[j]
            features.replaced[j] = predicted[j] and features.residual.gain[j] != 0
        features.shift[places] = UNLEARNT
        self._restart(places)
        self._relearn_dependents([j for j in places if not features.replaced[j]])

    def _relearn_dependents(self, places: list[int]) -> None:
        """Nothing predicts these signals, so nothing can bring their new readings into line with the old."""
        dependent = np.isin(sources_of(self._own(self._regression, "terms")), places).any(axis=1)
        dependent &= self._features.replaced == 0
        dependent[places] = True
        self._features.residual[dependent] = self._charted.baselines[dependent] = UNLEARNT

    def _restart(self, which: Any) -> None:
        blank = self._charts.view("state", self._charts.initial_state(None))
        self._charted.signals[which] = blank.signals[which]
        self._state.widenings[which] = 0
        if self._drift is not None:
            self._drift[which] = 0
        self._state.baselines[which] = self._charted.baselines[which] = UNLEARNT

    def _judge_singly(self) -> None:
        """A trained device has no baselines. It gets ones that change nothing, so that some can differ."""
        if not self._state.warm_rows:
            self._state.warm_rows = self.warm_rows
            self._state.baselines[:] = self._charted.baselines[:] = self._features.residual[:] = AS_TRAINED

    @np.errstate(all="ignore")
    def doubts(self, signals: Collection[str], asked: Collection[str]) -> dict[str, str]:
        devices = slice(len(self._checks.settings.devices))
        sensors = Sensor.view(self._checks.spec.arrays["sensors"][devices])
        charts = ChartLimits.view(self._charts.spec.arrays["limits"][devices])
        own = Sensor.view(self._own(self._checks, "sensors"))
        (_, levels, spreads), (_, residuals, residual_spreads) = self._series()
        found = {}
        apart = {}
        for j in self.places(signals):
            has = np.isfinite(sensors.centre[:, j])
            if not (levels.gain[j] and levels.seen[j] and has.any()):  # then another model learnt it
                continue
            name = self.signals[j]
            fleet = charts[has, LEVEL, j]
            doubt = SHIFTED if unsteadiness(spreads[j], levels[j], fleet) > 1 else ""
            if name not in asked:
                compared = own[j], levels[j], sensors[has, j], fleet
                doubt = far_off(*compared) or doubt or restless(*compared)
            if doubt:
                found[name] = doubt
            # A residual also moves with another device's daily cycle, and when stand-ins give way.
            elif not (self._regression.daily or self._features.replaced[j]):
                apart[name] = unsteadiness(residual_spreads[j], residuals[j], charts[has, RESIDUAL, j])
        # A signal that shifts disturbs the residuals of those that it predicts too.
        if not found and max(apart.values(), default=0) > 1:
            found[max(apart, key=apart.__getitem__)] = SHIFTED
        return found
