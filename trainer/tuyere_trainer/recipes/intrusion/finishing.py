"""The parts of a model that come after its classifier."""

import numpy as np

from tuyere.engine.opening import answers
from tuyere.model import AlarmRule, KnownAnswers, Model, StageSpec
from tuyere_trainer.recipes.intrusion.options import IntrusionOptions
from tuyere_trainer.recipes.intrusion.sampling import Sample
from tuyere_trainer.recipes.intrusion.validation import Labels

KNOWN_ROWS = 32
LEAK = 4  # times a class's rate of false positives, which each normal flow takes from its evidence


def add_alarms(model: Model, normal: int, given_to_normal: Labels, options: IntrusionOptions) -> None:
    watched = np.delete(np.arange(len(model.classes), dtype=np.int32), normal)
    mistakes = np.bincount(given_to_normal, minlength=len(model.classes))[watched] / len(given_to_normal)
    tally = StageSpec(
        kind="tally",
        reads=["class[0]"],
        writes="episodes",
        settings={"least": options.min_flows, "quiet": options.quiet},
        arrays={"watched": watched, "leak": np.minimum(LEAK * mistakes, 0.5)},
    )
    rule = AlarmRule(
        name="intrusion",
        reads="episodes",
        signals=[model.classes[j] for j in watched],
        limit=0.5,
        expires=options.quiet,
        reports_peak=True,
        priority="high",
        message="$level flows of class $signal from $device",
    )
    model.stages.append(tally)
    model.alarms.append(rule)


def add_known_answers(model: Model, sample: Sample, labels: Labels) -> None:
    """Of every class, where the first rows would often be of one."""
    each = max(1, KNOWN_ROWS // (labels.max() + 1))
    rows = sample.rows(np.concatenate([np.flatnonzero(labels == j)[:each] for j in range(labels.max() + 1)]))
    values = rows.columns([signal.name for signal in model.inputs])
    model.known = KnownAnswers(
        device="", time=rows.time, values=values, outputs=answers(model, "", rows.time, values)
    )
