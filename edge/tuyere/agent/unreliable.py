"""The alarm that outcomes contradict a model. It is made here, so that models of any release have it."""

from msgspec.structs import replace

from tuyere.model import AlarmRule, Model, StageSpec
from tuyere.stages import Columns
from tuyere.stages.adaptive_conformal import CheckedEstimate

UNRELIABLE = "unreliable"
DEADBAND = 1 / 3  # an interval that was three times as wide must come down to twice
SETTLING_RESULTS = 3  # wild results throw the bias to and fro, so it must stay back for as long as these take

# What goes before and after the amount, for each reason for doubt in turn.
WIDER = " times as wide as in training"
CHECK_LAB = "Check the lab's results and the input sensors; if both are right, train again on recent data"
LAB_WORDS = {
    "before": [
        "lab results keep missing the estimate: its interval is",
        "lab results have moved the estimate by",
        "the last",
    ],
    "after": [
        f"{WIDER}. {CHECK_LAB}",
        f" from the model's own, far more than its errors in training. {CHECK_LAB}",
        " lab results were refused, being too far from the estimate. Check their unit, and the input sensors",
    ],
}
BATCH_WORDS = {
    "before": ["batches keep ending outside the interval: it is"],
    "after": [f"{WIDER}. Check the sensors and the batch marks; if the process has changed, train again"],
}
WORDS = {"lab": LAB_WORDS, "widening": BATCH_WORDS}  # by kind of stage


def with_unreliable_alarm(model: Model) -> Model:
    last = model.stages[-1:]
    return replace(model, alarms=[*model.alarms, *(_rule(spec) for spec in last if spec.kind in WORDS)])


def _rule(spec: StageSpec) -> AlarmRule:
    doubt = Columns.of_matrix(spec.writes, CheckedEstimate.layout, {})["doubt"]
    return AlarmRule(
        name=UNRELIABLE,
        reads=str(doubt["level"]),
        limit=1.0,
        deadband=DEADBAND,
        off_delay=SETTLING_RESULTS * float(spec.settings.get("pace", 0.0)),
        message="$before $amount$after",
        details={"amount": str(doubt["amount"]), **dict.fromkeys(["before", "after"], str(doubt["reason"]))},
        words=WORDS[spec.kind],
    )
