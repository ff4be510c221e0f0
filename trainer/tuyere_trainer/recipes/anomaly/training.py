"""`auto` and `entropy-knn`: from a table of signals to a detector, with the alarms of its sensors."""

from dataclasses import replace

import numpy as np
from msgspec import UNSET

from tuyere.block import Mask
from tuyere.errors import TuyereError
from tuyere.model import Model
from tuyere.stages import Columns
from tuyere.stages.detector.fit_check import fit_check_spec
from tuyere.stages.detector.profile import Detector
from tuyere.text import listed
from tuyere.times import SECONDS, parse_duration
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.findings import Choice, Note, RowsLeftOut, emit
from tuyere_trainer.modelling.groups import Groups, runs
from tuyere_trainer.recipes.anomaly import entropy_knn
from tuyere_trainer.recipes.anomaly.baselines import fit_baselines
from tuyere_trainer.recipes.anomaly.false_alarms import backtest, seconds_between
from tuyere_trainer.recipes.anomaly.fleet import FleetFitter, manner_of, widened
from tuyere_trainer.recipes.anomaly.labels import NORMAL, UNKNOWN, label_classes
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.anomaly.rules import add_drift, add_events, anomaly_rule
from tuyere_trainer.recipes.anomaly.sensors import Sensors
from tuyere_trainer.recipes.anomaly.sentinels import without_sentinels
from tuyere_trainer.recipes.anomaly.signals import choose_signals, require_signals, watch
from tuyere_trainer.recipes.anomaly.summary import AnomalySummary
from tuyere_trainer.recipes.periods import period_of, rows_within
from tuyere_trainer.recipes.preparing import prepare
from tuyere_trainer.recipes.reporting import allow_silences
from tuyere_trainer.tables import Recording

LISTED_PERIODS = 10
LEAST_RUN_LENGTH = 150  # rows to a false alarm; one a week in daily readings would never end


class Training:
    def __init__(self, recording: Recording, options: AnomalyOptions) -> None:
        self.options = options
        self.between = seconds_between(options.false_alarms)
        self.delays = parse_duration(options.on_delay), parse_duration(options.off_delay)
        if options.no_history and any(self.delays):
            raise TuyereError("a delay needs earlier rows; drop it, or drop --no-history")
        require_signals("--keep", options.keep, [name for name in recording.names if name != options.label])
        recording, codes = without_sentinels(recording, [*options.keep, options.label or ""])
        self.recording = recording
        self.prepared = prepare("anomaly", recording, options, choose_signals(recording, options))
        model = self.prepared.model
        for signal in model.inputs:
            signal.codes = codes.get(signal.name, UNSET)
        timing = model.timing
        timing.events = options.no_history
        self.run_length = max(self.between / (timing.period or 1.0), LEAST_RUN_LENGTH)
        self.classes, self.class_names = label_classes(recording, options.label)
        self.classes[~self.prepared.rows] = UNKNOWN
        self.labelled = bool((self.classes > NORMAL).any())

        stale = allow_silences(model, recording, self.prepared.stopped)
        self.watched = watch(self.prepared, recording, options)
        self.sensors = Sensors(model, self.watched, options.range, self.run_length, stale)
        self.sensors.drop_impossible(self.watched.values)
        adapts = options.method == "auto" and not (options.no_adapt or options.no_history or self.labelled)
        manner = manner_of(recording, timing, self.run_length, len(self.watched.names), adapts)
        included = np.zeros(len(recording), bool)
        for period in options.include:
            included |= rows_within(period, recording)
        self.fleet = FleetFitter(recording, self.watched, manner, self.sensors, included)

    def finish(self) -> Model:
        options = self.options
        labelled = self.labelled
        normal = self.classes == NORMAL
        detector, faulty = self.fleet.fit(normal, self.classes != UNKNOWN if labelled else None)
        self._emit_findings(detector, faulty)
        summary = AnomalySummary(signals=self.watched.names)
        if not labelled:  # where labels say what is normal, the baselines go by them alone
            normal &= ~faulty
            summary.proof = backtest(self.fleet, self._build, normal, self.between, options.method == "auto")
        model = self._build(detector, self.prepared.rows if labelled else normal)
        if options.label:
            model.classes = model.classes or self.class_names
        if options.false_alarms or not labelled:
            summary.promised_alarms_a_week = SECONDS["week"] / self.between
        summary.baselines = fit_baselines(model, self.recording, normal)
        summary.store(model)
        return widened(model, summary.proof.widened) if summary.proof else model

    def _build(self, detector: Detector, rows: Mask) -> Model:
        """Under entropy-knn, the detector serves only the sensors' alarms."""
        options = self.options
        builder = self.prepared.builder.branch()
        model = builder.model
        if options.method == "entropy-knn":
            prepared = replace(self.prepared, builder=builder, rows=rows)
            entropy_knn.fit(prepared, self.recording, self.classes, options, self.run_length)
        written = detector.add_to(builder, self.watched.columns)
        if options.method == "auto":
            model.method = "auto"
            builder.set_outputs(score=written.pooled["score"])
            model.alarms.append(anomaly_rule(self.watched, written, options.no_history))
        model.alarms[0].on_delay, model.alarms[0].off_delay = self.delays
        if options.method == "auto" and self.labelled:
            self._add_classifier(builder, detector)
        elif options.method == "auto":
            add_events(builder, self.watched, detector, written)
        if detector.sensors.day:
            add_drift(builder, self.watched, detector, written)
        self.sensors.add_alarms(builder, written, self.recording, gated=bool(options.when))
        if detector.sensors.devices == [""]:
            builder.add(fit_check_spec(), Columns.parse(model.outputs["score"], builder.widths))
        return model

    def _add_classifier(self, builder: ModelBuilder, detector: Detector) -> None:
        from tuyere_trainer.recipes.anomaly import labelled  # scikit-learn is slow to import

        validation = labelled.CrossValidation(self.prepared.builder, self.fleet, detector, self.classes)
        between = self.between if self.options.false_alarms else None
        labelled.add_classifier(builder, validation, self.class_names, between, self.options.seed)

    def _periods(self, marked: Mask) -> list[str]:
        recording = self.recording
        found = []
        for device, rows in Groups(recording.device, self.watched.judged).members().items():
            whose = f" ({recording.devices[device]})" if len(recording.devices) > 1 else ""
            for start, stop in runs(marked[rows]).tolist():
                found.append(period_of(recording, *recording.time[rows[[start, stop - 1]]]) + whose)
        return found

    def _emit_findings(self, detector: Detector, faulty: Mask) -> None:
        label = self.options.label
        if self.labelled:
            normal = self.class_names[0]
            emit(Choice(f'Took "{normal}" in "{label}" as normal.', "normal class", normal))
        elif label:
            emit(Note(f'"{label}" marks no fault, so the detectors learn from normal running alone.'))
        if faulty.any():
            periods = listed(self._periods(faulty), most=LISTED_PERIODS)
            emit(
                RowsLeftOut(int(faulty.sum()), f"that look like faults: {periods}. --include keeps a period")
            )
        if short := len(self.recording.devices) - len(detector.sensors.devices):
            emit(Note(f"Devices with too few normal rows, which will warm up live: {short:,}."))
        if detector.regression.daily and detector.regression.slack:
            emit(
                Note("The daily cycle is allowed to move by an hour, for summer time. --zone makes it exact.")
            )
        if self.recording.devices == [""]:
            emit(Note("No column names the device, so every live device will be judged as this one."))
