"""`tuyere train anomaly`."""

from collections.abc import Sequence

import numpy as np

from tuyere.model import Model, StageSpec
from tuyere.model.schema import AlarmRule, Explanation
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.inputs import blank_model, usable_signals
from tuyere_trainer.recipes.recipe import Recipe
from tuyere_trainer.replaying import Replay
from tuyere_trainer.report.parts import Part, Timeline
from tuyere_trainer.tables import Recording, Roles


class AnomalyRecipe(Recipe):
    """Learn what normal running looks like, and alarm on what differs.

    example:
      tuyere train anomaly pump.csv -o pump.tuyere
    """

    Options = AnomalyOptions

    def roles(self, options: AnomalyOptions) -> Roles:
        return Roles(text=(options.label,) if options.label else ())

    def fit(self, recording: Recording, options: AnomalyOptions) -> Model:
        names = usable_signals(recording, self.roles(options).text)
        model, values, width = blank_model("anomaly", recording, names), recording.columns(names), len(names)
        baselines = np.zeros((len(recording.devices), width, 4))
        for device, baseline in enumerate(baselines):
            own = np.ma.masked_invalid(values[recording.device == device])
            baseline[:, :3] = np.ma.c_[own.count(0), own.mean(0), own.var(0) * own.count(0)].filled(0)
        settings, arrays = (
            {"devices": recording.devices},
            {"baselines": baselines.reshape(len(baselines), -1)},
        )
        model.stages = [
            StageSpec(kind="detectors", reads=["inputs"], writes="bank", settings=settings, arrays=arrays)
        ]
        model.method, model.outputs = "auto", {"score": "bank[0]"}
        why = Explanation(
            signals=names,
            blame=f"bank[1:{1 + width}]",
            actual="inputs",
            expected=f"bank[{1 + width}:{1 + 2 * width}]",
        )
        model.alarms = [
            AlarmRule(
                name="anomaly",
                reads="bank[0]",
                limit=1.0,
                deadband=0.5,
                on_rows=2,
                message="$causes",
                explanation=why,
            )
        ]
        return model

    def evaluate(self, model: Model, recording: Recording, replay: Replay, training: bool) -> Sequence[Part]:
        return [
            Timeline("Score", recording.time, {"score": replay.outputs["score"]}, limits={"threshold": 1})
        ]
