"""`auto` and `entropy-knn`: from a table of signals to a detector, with the alarms of its sensors."""

import logging
from copy import deepcopy
from dataclasses import replace

import numpy as np

from tuyere.errors import TuyereError
from tuyere.model import Model, StageSpec
from tuyere.stages.detector.bank import reference
from tuyere.times import SECONDS, parse_duration
from tuyere_trainer.recipes.anomaly import entropy_knn
from tuyere_trainer.recipes.anomaly.baselines import fit_baselines
from tuyere_trainer.recipes.anomaly.false_alarms import prove, seconds_between
from tuyere_trainer.recipes.anomaly.fleet import Fitted, Fleet, widened
from tuyere_trainer.recipes.anomaly.labels import NORMAL, UNKNOWN, label_classes
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.anomaly.performance import Mask
from tuyere_trainer.recipes.anomaly.sensors import Sensors
from tuyere_trainer.recipes.anomaly.signals import choose_signals, watch
from tuyere_trainer.recipes.preparing import prepare
from tuyere_trainer.tables import Recording

log = logging.getLogger(__name__)

LEAST_HORIZON = 150  # rows to a false alarm; one a week in daily readings would never end


class Training:
    def __init__(self, recording: Recording, options: AnomalyOptions) -> None:
        self.recording, self.options = recording, options
        self.between = seconds_between(options.false_alarms)
        self.delays = parse_duration(options.on_delay), parse_duration(options.off_delay)
        if options.no_history and any(self.delays):
            raise TuyereError("a delay needs earlier rows; drop it, or drop --no-history")
        self.prepared = prepare("anomaly", recording, options, choose_signals(recording, options.label))
        timing = self.prepared.model.timing
        timing.events = options.no_history
        self.horizon = max(self.between / (timing.period or 1.0), LEAST_HORIZON)
        watched = watch(self.prepared, recording)
        self.sensors = Sensors(self.prepared.model, watched, options.range, self.horizon)
        self.sensors.drop_impossible(watched.values)
        self.fleet = Fleet(recording, watched, timing, self.sensors)
        self.classes, self.class_names = np.full(len(recording), NORMAL, np.int32), ["normal"]
        if options.label:
            self.classes, self.class_names = label_classes(recording, options.label)
        self.classes[~self.prepared.rows] = UNKNOWN

    def finish(self) -> Model:
        options, normal = self.options, self.classes == NORMAL
        labelled = bool((self.classes > NORMAL).any())
        fitted = self.fleet.fit(normal, self.classes != UNKNOWN if labelled else None)
        self._tell(fitted, labelled)
        if not labelled:  # where labels say what is normal, the baselines go by them alone
            normal &= ~fitted.faulty
        model = self._with_labels(fitted.stage) if labelled else self._proven(fitted.stage, normal)
        self.sensors.add_alarms(model, self.recording)
        model.summary["baselines"] = fit_baselines(model, self.recording, normal)
        if options.label:
            model.classes = model.classes or self.class_names
        if options.false_alarms or not labelled:
            model.summary["promised_alarms_a_week"] = SECONDS["week"] / self.between
        return model

    def _with_labels(self, bank: StageSpec) -> Model:
        from tuyere_trainer.recipes.anomaly.labelled import add_labelled  # scikit-learn is slow to import

        options, model = self.options, self._model(bank, self.prepared.rows)
        if options.method == "auto":
            between = self.between if options.false_alarms else None
            add_labelled(model, self.fleet, self.classes, self.class_names, between, options.seed)
        return model

    def _proven(self, bank: StageSpec, normal: Mask) -> Model:
        def build(rows: Mask) -> Model:
            return self._model(self.fleet.fit(rows).stage, rows)

        proof = prove(self.fleet, build, normal, self.options.false_alarms, self.options.method == "auto")
        model = self._model(widened(bank, proof["widened"]), normal)
        model.summary["proof"] = proof
        return model

    def _model(self, bank: StageSpec, rows: Mask) -> Model:
        """With the `anomaly` alarm alone. Under entropy-knn, the bank serves only the sensors' alarms."""
        model = deepcopy(self.prepared.model)
        if self.options.method == "entropy-knn":
            prepared = replace(self.prepared, model=model, rows=rows)
            model = entropy_knn.fit(prepared, self.recording, self.classes, self.options, self.horizon)
        else:
            score = reference(self.fleet.layout.score)
            model.method, model.outputs, model.alarms = "auto", {"score": score}, [self.fleet.rule(score)]
        model.stages.append(bank)
        model.summary["signals"] = self.fleet.watched.names
        model.alarms[0].on_delay, model.alarms[0].off_delay = self.delays
        return model

    def _tell(self, fitted: Fitted, labelled: bool) -> None:
        devices = self.recording.devices
        if self.options.label and not labelled:
            log.info(
                '"%s" marks no fault, so the detectors learn from normal running alone.', self.options.label
            )
        elif labelled:
            log.info('Took "%s" in "%s" as normal.', self.class_names[0], self.options.label)
        if fitted.faulty.any():
            log.info("Left out %s rows that look like faults.", f"{fitted.faulty.sum():,}")
        if short := len(devices) - len(fitted.stage.settings["devices"]):
            log.info("Devices with too few normal rows, which will warm up live: %s.", f"{short:,}")
        if devices == [""]:
            log.info(
                "No column names the device. If several report live, those unlike this one will warm up."
            )
