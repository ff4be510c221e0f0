"""`tuyere train anomaly`."""

from collections.abc import Iterable

from tuyere.errors import TuyereError
from tuyere.formats.flows import are_flow_features
from tuyere.model import Model
from tuyere_trainer.recipes.anomaly import evaluation, hosts
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.anomaly.training import Training
from tuyere_trainer.recipes.recipe import Recipe
from tuyere_trainer.replaying import Replay
from tuyere_trainer.report.parts import Part
from tuyere_trainer.tables import Recording, Roles


class AnomalyRecipe(Recipe):
    """Learn what normal running looks like, and alarm on what differs.

    example:
      tuyere train anomaly pump.csv -o pump.tuyere
      tuyere train anomaly pumps.csv -o pumps.tuyere --device pump --when 'speed > 100' --false-alarms 1/month
    """

    Options = AnomalyOptions

    def roles(self, options: AnomalyOptions) -> Roles:
        label = (options.label,) if options.label else ()
        return Roles(required=label, text=label, events=options.no_history or options.method == "hosts")

    def fit(self, recording: Recording, options: AnomalyOptions) -> Model:
        method = "hosts" if are_flow_features(recording.names) else options.method
        if options.method not in ("auto", method):
            raise TuyereError(f"--method {options.method} does not apply to network flows; drop it")
        options.check_for(method)
        return hosts.fit(recording, options) if method == "hosts" else Training(recording, options).finish()

    def evaluate(
        self, model: Model, recording: Recording, replayed: Replay, training: bool
    ) -> Iterable[Part]:
        evaluate = hosts.evaluate if model.method == "hosts" else evaluation.evaluate
        return evaluate(model, recording, replayed, training)
