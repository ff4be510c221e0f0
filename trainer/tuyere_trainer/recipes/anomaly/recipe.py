"""`tuyere train anomaly`."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np

from tuyere.engine.stages.anomaly.bank import reference
from tuyere.errors import TuyereError
from tuyere.formats.flows import are_flow_features
from tuyere.model import Model, StageSpec
from tuyere.times import SECONDS, parse_duration
from tuyere_trainer.recipes.anomaly import entropy_knn, evaluation
from tuyere_trainer.recipes.anomaly.baselines import fit_baselines
from tuyere_trainer.recipes.anomaly.false_alarms import prove, seconds_between
from tuyere_trainer.recipes.anomaly.fleet import Fitted, Fleet, Mask, widened
from tuyere_trainer.recipes.anomaly.labels import NORMAL, UNKNOWN, label_classes
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.anomaly.sensors import Sensors
from tuyere_trainer.recipes.anomaly.signals import choose_signals, watch
from tuyere_trainer.recipes.preparing import prepare
from tuyere_trainer.recipes.recipe import Recipe
from tuyere_trainer.replaying import Replay
from tuyere_trainer.report.parts import Part
from tuyere_trainer.tables import Recording, Roles

log = logging.getLogger(__name__)


class AnomalyRecipe(Recipe):
    """Learn what normal running looks like, and alarm on what differs.

    example:
      tuyere train anomaly pump.csv -o pump.tuyere
      tuyere train anomaly pumps.csv -o pumps.tuyere --device pump --when 'speed > 100' --false-alarms 1/month
    """

    Options = AnomalyOptions

    def roles(self, options: AnomalyOptions) -> Roles:
        label = (options.label,) if options.label else ()
        return Roles(required=label, text=label, events=options.no_history)

    def fit(self, recording: Recording, options: AnomalyOptions) -> Model:
        if are_flow_features(recording.names):
            from tuyere_trainer.recipes.intrusion.unlabelled import fit_hosts

            return fit_hosts(recording, options)
        return Training(recording, options).finish()

    def evaluate(self, model: Model, recording: Recording, replay: Replay, training: bool) -> Sequence[Part]:
        if model.method == "hosts":
            from tuyere_trainer.recipes.intrusion.unlabelled import judge_hosts

            return judge_hosts(model, recording, replay, training)
        return evaluation.evaluate(model, recording, replay, training)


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
        self.horizon = self.between / (timing.period or 1.0)
        watched = watch(self.prepared, recording)
        self.sensors = Sensors(self.prepared.model, watched, options.range, self.horizon)
        self.fleet = Fleet(recording, watched, timing, self.sensors)
        self.classes, self.class_names = np.full(len(recording), NORMAL, np.int32), ["normal"]
        if options.label:
            self.classes, self.class_names = label_classes(recording, options.label)
        self.classes[~self.prepared.rows] = UNKNOWN

    def finish(self) -> Model:
        options, fleet, normal = self.options, self.fleet, self.classes == NORMAL
        labelled = bool((self.classes > NORMAL).any())
        fitted = fleet.fit(normal, self.classes != UNKNOWN if labelled else None)
        self._tell(fitted, labelled)
        if labelled:
            model = self._model(fitted.stage, self.prepared.rows)
            if options.method == "auto":
                from tuyere_trainer.recipes.anomaly.labelled import (
                    add_labelled,
                )  # scikit-learn is slow to import

                between = self.between if options.false_alarms else None
                add_labelled(model, fleet, self.classes, self.class_names, between, options.seed)
        else:
            normal &= ~fitted.faulty
            proof = prove(
                fleet,
                lambda rows: self._model(fleet.fit(rows).stage, rows),
                normal,
                options.false_alarms,
                adjustable=options.method == "auto",
            )
            model = self._model(widened(fitted.stage, proof["widened"]), normal)
            model.summary["proof"] = proof
        self.sensors.add_alarms(model, self.recording)
        numeric = [signal.name for signal in model.inputs if not signal.text]
        model.summary |= {
            "signals": fleet.watched.names,
            "baselines": fit_baselines(self.recording, numeric, normal),
        }
        if options.false_alarms or not labelled:
            model.summary["promised_alarms_a_week"] = SECONDS["week"] / self.between
        return model

    def _model(self, bank: StageSpec, rows: Mask) -> Model:
        """With the `anomaly` alarm alone. Under entropy-knn, the bank serves only the sensors' alarms."""
        model = deepcopy(self.prepared.model)
        if self.options.method == "entropy-knn":
            prepared = replace(self.prepared, model=model, rows=rows)
            model = entropy_knn.fit(prepared, self.recording, self.options, self.horizon)
        else:
            score = reference(self.fleet.layout.score)
            model.method, model.outputs, model.alarms = "auto", {"score": score}, [self.fleet.rule(score)]
        model.stages.append(bank)
        model.alarms[0].on_delay, model.alarms[0].off_delay = self.delays
        return model

    def _tell(self, fitted: Fitted, labelled: bool) -> None:
        devices = self.recording.devices
        if self.options.label and not labelled:
            log.info(
                '"%s" marks no fault, so the detectors learn from normal running alone.', self.options.label
            )
        if fitted.faulty.any():
            log.info("Left out %s rows that look like faults.", f"{fitted.faulty.sum():,}")
        if short := len(devices) - len(fitted.stage.settings["devices"]):
            log.info("Devices with too few normal rows, which will warm up live: %s.", f"{short:,}")
        if devices == [""]:
            log.info("No column names the device, so any device is judged against this one's baseline.")
