"""From settings to all that the gateway runs: models, limits and plant states."""

import logging

from tuyere.agent.plans.limits import limit_plans, state_plan
from tuyere.agent.plans.models import kept_plan, missing_signals, model_plan, newest_plan
from tuyere.agent.plans.plan import Plan, RecommenderPlan
from tuyere.agent.settings import Settings
from tuyere.agent.updates.ledger import Ledger
from tuyere.engine.monitor import matches
from tuyere.errors import TuyereError
from tuyere.registry import either

__all__ = ["Plan", "kept_plan", "model_plan", "plans_of"]

log = logging.getLogger(__name__)

OWN_ALARMS = ("stale", "source-down", "source-silent", "sink-down", "storage")  # which no rule makes


def plans_of(settings: Settings) -> list[Plan]:
    """Plant states come first, so that a row which starts one is suppressed by it."""
    ledger = Ledger(settings)
    models = [newest_plan(settings, ledger, name) for name in settings.models]
    if not settings.sources:
        if settings.alarms or settings.suppress or not all(isinstance(it, RecommenderPlan) for it in models):
            raise TuyereError(
                "there is no source; give --broker and --topic, --serial, or a [sources.NAME] table"
            )
        if not settings.broker:
            raise TuyereError("a recommender is asked over MQTT; give --broker, or a [broker] table")
    states = [state_plan(settings, name) for name in settings.suppress]
    limits = list(limit_plans(settings))
    for table, plans in (("suppress", states), ("alarms", limits)):
        for plan in plans:
            if problem := missing_signals(settings, plan.sources, plan.live_names):
                raise TuyereError(f"{table}: {problem}")
    _check_suppressed_names(settings, [*models, *limits])
    return [*states, *models, *limits]


def _check_suppressed_names(settings: Settings, plans: list[Plan]) -> None:
    """Only a warning, since a model that is pushed later may bring the alarm."""
    names = {*OWN_ALARMS, *(rule.name for plan in plans for rule in plan.model.alarms)}
    for state, entry in settings.suppress.items():
        for wanted in entry.alarms:
            if not any(matches(name, [wanted]) for name in names):
                log.warning(
                    'suppress.%s.alarms: no alarm is named "%s"; choose %s', state, wanted, either(names)
                )
