"""`tuyere train intrusion`: its flags, and the way from labelled flows to a model."""

import re
from dataclasses import dataclass

import numpy as np

from tuyere.errors import TuyereError
from tuyere.model import AlarmRule, Model, file
from tuyere.options import option
from tuyere.registry import look_up
from tuyere.stages import Columns
from tuyere.stages.flows.decide import decide_spec
from tuyere.stages.flows.tally import tally_spec
from tuyere.times import parse_duration
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.classification import FOLDS, Examples, Labels
from tuyere_trainer.modelling.findings import HeldBack, emit
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.recipes.inputs import set_known_answers
from tuyere_trainer.recipes.intrusion.evaluation import IntrusionSummary, evaluate, measure
from tuyere_trainer.recipes.intrusion.features import list_features, start_model, usable_columns
from tuyere_trainer.recipes.intrusion.sample import FlowSample, find_classes, read_sample
from tuyere_trainer.recipes.predictors import apply
from tuyere_trainer.recipes.recipe import Recipe, TrainOptions
from tuyere_trainer.tables import Recording, Roles, TableOptions, Tables

# Named, not imported: scikit-learn is slow to import, and a replay does without.
METHODS = {"auto": f"{__package__}.classifiers:fit_boosted", "stack": f"{__package__}.classifiers:fit_stack"}
KNOWN_ROWS = 32
LEAK = 4  # times a class's rate of false positives, which each normal flow takes from its evidence
SPARE = 4000  # bytes for the summary, the options and the last stages
SPARE_FOR_NAMES = 1000  # of those, for the findings that name each column left out
USUAL_SIZES = {"auto": 1_000_000, "stack": 5_000_000}
USUAL_BUDGETS = {"auto": 0.02, "stack": 1.0}  # of false positives


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*)\s*([km]?)b?", text.strip().lower())
    if not match:
        raise TuyereError(f'"{text}" is not a size; write for example 200kB or 1MB')
    return round(float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2]])


def parse_percent(text: str) -> float:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*%", text.strip()):
        raise TuyereError(f'"{text}" is not a percentage; write for example 2% or 0.1%')
    return float(text.strip()[:-1]) / 100


@dataclass(frozen=True)
class IntrusionOptions(TrainOptions):
    label: str = option("the column that holds each flow's class", metavar="COL")
    method: str = option("boosted trees, or the published stack", "auto", choices=list(USUAL_SIZES))
    normal: str | None = option(
        "the class that is no attack, if its name does not say", None, metavar="CLASS"
    )
    keep: tuple[str, ...] = option(
        "a column to use although it would be left out; may be repeated", (), metavar="COL"
    )
    size: int | None = option("the largest model file (default: 1MB; 5MB for stack)", None, type=parse_size)
    false_positives: float | None = option(
        "the share of normal flows that may be flagged (default: 2%%; no limit for stack)",
        None,
        type=parse_percent,
        metavar="PERCENT",
    )
    min_flows: int = option("flows of one class from one host that raise an alarm", 5, type=int, metavar="N")
    quiet: float = option(
        "an alarm clears after this long without such a flow", 300, type=parse_duration, metavar="D"
    )

    def __post_init__(self) -> None:
        if not 0 <= (self.false_positives or 0) <= 1 or self.min_flows < 1 or self.quiet <= 0:
            raise TuyereError("--false-positives must be 0% to 100%, and --min-flows and --quiet above 0")

    @property
    def most_bytes(self) -> int:
        return USUAL_SIZES[self.method] if self.size is None else self.size

    @property
    def budget(self) -> float:
        return USUAL_BUDGETS[self.method] if self.false_positives is None else self.false_positives


class IntrusionRecipe(Recipe):
    """Classify network flows, and raise one alarm for each source and class of attack.

    It reads any labelled table of flows, and the logs of Zeek, Suricata and nfdump with a label added.

    example:
      tuyere train intrusion flows.csv -o flows.tuyere --label label
    """

    Options = IntrusionOptions
    evaluate = staticmethod(evaluate)

    def roles(self, options: IntrusionOptions) -> Roles:
        return Roles(required=(options.label, *options.keep), text=(options.label,), events=True)

    def read(self, tables: Tables, table_options: TableOptions, options: IntrusionOptions) -> FlowSample:
        return read_sample(tables, table_options, self.roles(options), not options.no_history, options.seed)

    def fit(self, recording: Recording, options: IntrusionOptions) -> Model:
        assert isinstance(recording, FlowSample)
        classes = find_classes(recording, options.label, options.normal)
        labels = classes.labels
        attack = labels != classes.normal
        if min(attack.sum(), (~attack).sum()) < 2 * FOLDS:
            raise TuyereError(
                f"training needs at least {2 * FOLDS} normal flows and as many attacks; add more"
            )
        usable = usable_columns(recording, options.label, attack, options.keep)
        features = list_features(recording, usable, exact_values=options.method == "auto")
        builder, _, values = start_model(recording, features)
        weights = classes.flows / classes.flows.mean()
        examples = Examples(values, labels, weights, len(classes.names), options.seed)
        _add_known_answers(builder.model, recording, labels)
        overhead = len(file.encode(builder.model)) + SPARE + 10 * (len(features) + examples.classes**2)
        left_out = {*recording.names, *recording.left_out}.difference(usable)
        overhead += max(sum(len(name) + 4 for name in left_out) - SPARE_FOR_NAMES, 0)
        if options.most_bytes <= overhead:
            raise TuyereError(f"--size must be over {overhead // 1000 + 1}kB for these columns")
        fitted = look_up(METHODS, options.method)(examples, options.most_bytes - overhead)

        # Even odds, or as much more as it takes to flag no more than the budget of normal flows.
        score = 1 - fitted.held_back[:, classes.normal]
        threshold = max(0.5, float(np.quantile(score[~attack], 1 - options.budget, method="higher")))
        decide = decide_spec(classes.normal, threshold)
        given = apply(decide, fitted.held_back)[:, 0].astype(np.int64)
        used = [features[j] for j in fitted.columns]
        builder, encoded, _ = start_model(recording, used)
        model = builder.model
        model.method = options.method
        model.classes = classes.names
        decision = builder.add(decide, fitted.add_to(builder, encoded), writes="class")
        builder.set_outputs(label=decision["label"], score=decision["probability"])
        _add_alarm(builder, decision["label"], classes.normal, given[~attack], options)
        _add_known_answers(model, recording, labels)
        names = [feature.name for feature in features]
        IntrusionSummary(
            description=fitted.description,
            normal=classes.normal,
            threshold=threshold,
            also_normal=classes.also_normal,
            features=[feature.name for feature in used],
            importance={name: round(lost, 4) for name, lost in zip(names, fitted.importance, strict=True)},
            held_back=measure(labels, given, score, classes.flows, examples.classes, classes.normal),
        ).store(model)
        accuracy = np.average(given == labels, weights=weights)
        commonest = np.bincount(labels, weights).max() / len(labels)
        emit(HeldBack("Accuracy", accuracy, "the commonest class", commonest))
        return model


def _add_alarm(
    builder: ModelBuilder, label: Columns, normal: int, given_to_normal: Labels, options: IntrusionOptions
) -> None:
    classes = builder.model.classes
    watched = np.delete(np.arange(len(classes), dtype=np.int32), normal)
    mistakes = np.bincount(given_to_normal, minlength=len(classes))[watched] / len(given_to_normal)
    tally = tally_spec(watched, np.minimum(LEAK * mistakes, 0.5), options.min_flows, options.quiet)
    episodes = builder.add(tally, label, writes="episodes")
    rule = AlarmRule(
        name="intrusion",
        reads=str(episodes),
        signals=[classes[j] for j in watched],
        limit=0.5,
        expires=options.quiet,
        reports_peak=True,
        priority="high",
        message="$level flows of class $signal from $device",
    )
    builder.model.alarms.append(rule)


def _add_known_answers(model: Model, sample: FlowSample, labels: Labels) -> None:
    """Of every class, where the first rows would often be of one."""
    classes = Groups(labels)
    rows = classes.order[classes.rank < max(1, KNOWN_ROWS // len(classes.sizes))]
    set_known_answers(model, "", sample.rows(rows))
