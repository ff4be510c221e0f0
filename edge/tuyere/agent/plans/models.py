"""The plan of a model: the newest that was pushed, as the settings tune it."""

import dataclasses
import logging
from collections.abc import Sequence

from msgspec.structs import replace

from tuyere.agent.plans.limits import limit_rule, tuned
from tuyere.agent.plans.plan import Plan, RecommenderPlan, stage_classes
from tuyere.agent.settings import Settings
from tuyere.agent.updates.ledger import Ledger
from tuyere.engine import load_model
from tuyere.errors import TuyereError
from tuyere.model import AlarmRule, Model
from tuyere.model.file import fingerprint
from tuyere.registry import either
from tuyere.text import listed

log = logging.getLogger(__name__)


def newest_plan(settings: Settings, ledger: Ledger, name: str) -> Plan:
    """Of the last model pushed that still loads, or else of the one in the settings."""
    own, *pushed = ledger.entries[name].history
    for digest in reversed(pushed):
        try:
            return kept_plan(settings, ledger, name, digest)
        except TuyereError as error:
            log.warning("%s: going back from a pushed model: %s", name, error)
    return kept_plan(settings, ledger, name, own)


def kept_plan(settings: Settings, ledger: Ledger, name: str, digest: str) -> Plan:
    plan = model_plan(settings, name, load_model(ledger.path_of(name, digest)))
    return dataclasses.replace(plan, digest=digest)


def model_plan(settings: Settings, name: str, model: Model) -> Plan:
    """The model as the settings for `name` tune it."""
    entry = settings.models[name]
    inputs = [signal.name for signal in model.inputs]
    rules = [rule.name for rule in model.alarms]
    for part, given, known in (("inputs", entry.inputs, inputs), ("alarms", entry.alarms, rules)):
        for unknown in set(given) - set(known):
            choices = either(set(known[:30])) if known else "none"
            raise TuyereError(f'models.{name}.{part}: the model has no "{unknown}"; it has {choices}')
    timing = model.timing
    if entry.stale_after is not None:
        timing = replace(timing, silence=float(entry.stale_after), firm_silence=True)
    as_tuned = replace(model, alarms=_rules(settings, name, model), timing=timing)
    live_names = [entry.inputs.get(each, each) for each in inputs]
    if any(stage.advises for stage in stage_classes(model)):
        return RecommenderPlan(name, name, as_tuned, fingerprint(model), live_names, (), entry.devices)
    sources = entry.sources or list(settings.sources)
    needed = [entry.inputs.get(each.name, each.name) for each in model.inputs if not each.optional]
    if problem := missing_signals(settings, sources, needed):
        problem = f"models.{name}: {problem}. Name them as in training, or map them in `inputs`"
        if set(live_names).isdisjoint(_listed_signals(settings, sources)):
            raise TuyereError(problem)
        log.warning("%s", problem)
    return Plan(name, name, as_tuned, fingerprint(model), live_names, sources, entry.devices)


def _rules(settings: Settings, name: str, model: Model) -> list[AlarmRule]:
    """The model's own as they are tuned, and the settings' limits on its output."""
    rules = []
    for rule in model.alarms:
        tuning = settings.models[name].alarms.get(rule.name)
        if tuning is None:
            rules.append(rule)
        elif tuning.enabled:
            rules.append(tuned(rule if tuning.limit is None else replace(rule, limit=tuning.limit), tuning))
    output = "value" if "value" in model.outputs else "score"
    for alarm, limit in settings.alarms.items():
        if limit.model == name:
            if output not in model.outputs or any(rule.name == alarm for rule in model.alarms):
                raise TuyereError(f"alarms.{alarm}: the model has an alarm of that name, or no output")
            rules.append(limit_rule(alarm, limit, model.outputs[output], model.target or output))
    return rules


def missing_signals(settings: Settings, sources: Sequence[str], needed: Sequence[str]) -> str | None:
    """Where all sources list their signals, as a PLC's tags do, a misspelt one shows before any reading."""
    if not sources or any(settings.sources[source].signals is None for source in sources):
        return None
    given = _listed_signals(settings, sources)
    missing = [name for name in needed if name not in given]
    return f"no source has {listed(missing)}; they have {listed(given)}" if missing else None


def _listed_signals(settings: Settings, sources: Sequence[str]) -> dict[str, None]:
    return dict.fromkeys(name for source in sources for name in settings.sources[source].signals)
