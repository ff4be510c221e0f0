"""`auto` and `entropy-knn`: from a table of signals to a detector, with the alarms of its sensors."""

from dataclasses import replace

from tuyere.block import Mask
from tuyere.errors import TuyereError
from tuyere.model import AlarmRule, Explanation, Model
from tuyere.stages import Columns
from tuyere.stages.detector.fit_check import fit_check_spec
from tuyere.stages.detector.pooling import CLEAR
from tuyere.stages.detector.profile import Detector, DetectorColumns
from tuyere.times import SECONDS, parse_duration
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.findings import Choice, Note, RowsLeftOut, emit
from tuyere_trainer.recipes.anomaly import entropy_knn
from tuyere_trainer.recipes.anomaly.baselines import fit_baselines
from tuyere_trainer.recipes.anomaly.false_alarms import backtest, seconds_between
from tuyere_trainer.recipes.anomaly.fleet import FleetFitter, widened
from tuyere_trainer.recipes.anomaly.labels import NORMAL, UNKNOWN, label_classes
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.anomaly.sensors import Sensors
from tuyere_trainer.recipes.anomaly.signals import choose_signals, watch
from tuyere_trainer.recipes.anomaly.summary import AnomalySummary
from tuyere_trainer.recipes.preparing import prepare
from tuyere_trainer.tables import Recording

LEAST_RUN_LENGTH = 150  # rows to a false alarm; one a week in daily readings would never end


class Training:
    def __init__(self, recording: Recording, options: AnomalyOptions) -> None:
        self.recording = recording
        self.options = options
        self.between = seconds_between(options.false_alarms)
        self.delays = parse_duration(options.on_delay), parse_duration(options.off_delay)
        if options.no_history and any(self.delays):
            raise TuyereError("a delay needs earlier rows; drop it, or drop --no-history")
        self.prepared = prepare("anomaly", recording, options, choose_signals(recording, options.label))
        timing = self.prepared.model.timing
        timing.events = options.no_history
        self.run_length = max(self.between / (timing.period or 1.0), LEAST_RUN_LENGTH)
        self.watched = watch(self.prepared, recording)
        self.sensors = Sensors(self.prepared.model, self.watched, options.range, self.run_length)
        self.sensors.drop_impossible(self.watched.values)
        self.fleet = FleetFitter(recording, self.watched, timing, self.sensors)
        self.classes, self.class_names = label_classes(recording, options.label)
        self.classes[~self.prepared.rows] = UNKNOWN

    def finish(self) -> Model:
        options = self.options
        normal = self.classes == NORMAL
        labelled = bool((self.classes > NORMAL).any())
        detector, faulty = self.fleet.fit(normal, self.classes != UNKNOWN if labelled else None)
        self._emit_findings(detector, faulty, labelled)
        summary = AnomalySummary(signals=self.watched.names)
        if not labelled:  # where labels say what is normal, the baselines go by them alone
            normal &= ~faulty
            summary.proof = backtest(self.fleet, self._build, normal, self.between, options.method == "auto")
        builder, written = self._build(detector, self.prepared.rows if labelled else normal)
        model = builder.model
        if labelled and options.method == "auto":
            self._add_classifier(builder, detector)
        self.sensors.add_alarms(builder, written, self.recording)
        if detector.settings.devices == [""]:
            builder.add(fit_check_spec(), Columns.parse(model.outputs["score"], builder.widths))
        if options.label:
            model.classes = model.classes or self.class_names
        if options.false_alarms or not labelled:
            summary.promised_alarms_a_week = SECONDS["week"] / self.between
        summary.baselines = fit_baselines(model, self.recording, normal)
        summary.store(model)
        return widened(model, summary.proof.widened) if summary.proof else model

    def _build(self, detector: Detector, rows: Mask) -> tuple[ModelBuilder, DetectorColumns]:
        """With the `anomaly` alarm alone. Under entropy-knn, the detector serves only the sensors' alarms."""
        builder = self.prepared.builder.branch()
        model = builder.model
        if self.options.method == "entropy-knn":
            prepared = replace(self.prepared, builder=builder, rows=rows)
            entropy_knn.fit(prepared, self.recording, self.classes, self.options, self.run_length)
        written = detector.add_to(builder, self.watched.columns)
        if self.options.method == "auto":
            model.method = "auto"
            builder.set_outputs(score=written.pooled["score"])
            model.alarms.append(self._rule(written))
        model.alarms[0].on_delay, model.alarms[0].off_delay = self.delays
        return builder, written

    def _add_classifier(self, builder: ModelBuilder, detector: Detector) -> None:
        from tuyere_trainer.recipes.anomaly import labelled  # scikit-learn is slow to import

        validation = labelled.CrossValidation(self.prepared.builder, self.fleet, detector, self.classes)
        between = self.between if self.options.false_alarms else None
        labelled.add_classifier(builder, validation, self.class_names, between, self.options.seed)

    def _rule(self, written: DetectorColumns) -> AlarmRule:
        why = Explanation(
            signals=self.watched.names,
            contribution=str(written.charted["contribution"]),
            actual=str(self.watched.columns),
            expected=str(written.charted["expected"]),
        )
        rule = AlarmRule(
            name="anomaly",
            reads=str(written.pooled["score"]),
            limit=1.0,
            message="$causes",
            details={"duration": str(written.pooled["duration"])},
            explanation=why,
        )
        if not self.options.no_history:
            rule.deadband = 1 - CLEAR
            rule.off_rows = 2
            rule.if_lasted = ", for $duration"
        return rule

    def _emit_findings(self, detector: Detector, faulty: Mask, labelled: bool) -> None:
        label = self.options.label
        if labelled:
            normal = self.class_names[0]
            emit(Choice(f'Took "{normal}" in "{label}" as normal.', "normal class", normal))
        elif label:
            emit(Note(f'"{label}" marks no fault, so the detectors learn from normal running alone.'))
        if faulty.any():
            emit(RowsLeftOut(int(faulty.sum()), "that look like faults"))
        if short := len(self.recording.devices) - len(detector.settings.devices):
            emit(Note(f"Devices with too few normal rows, which will warm up live: {short:,}."))
        if self.recording.devices == [""]:
            emit(Note("No column names the device, so every live device will be judged as this one."))
