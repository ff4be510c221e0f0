"""From settings to all that the gateway runs: models, limits and plant states."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from msgspec import UNSET
from msgspec.structs import replace

from tuyere.agent import limits
from tuyere.agent.settings import LIMITS, OWN_ALARMS, LimitSettings, Settings
from tuyere.agent.unreliable import with_unreliable_alarm
from tuyere.agent.updates.ledger import Ledger
from tuyere.engine import load_model
from tuyere.engine.monitor import matches
from tuyere.engine.silence import STALE
from tuyere.errors import TuyereError
from tuyere.model import AlarmRule, Input, Model
from tuyere.model.file import fingerprint
from tuyere.registry import either, look_up
from tuyere.stages import STAGES, Stage
from tuyere.text import did_you_mean, listed

log = logging.getLogger(__name__)

STALE_HOLDS = 2  # a signal is stale when it has lacked a reading for this many
LEAST_PATIENCE = 30.0  # seconds

Names = Sequence[str]


@dataclass(frozen=True)
class Plan:
    """A trained model, with all that the gateway must know to run it. Each subclass has its own runner."""

    key: str  # tells it from every other plan, from run to run
    name: str  # its alarms' `model`
    model: Model
    fingerprint: str  # state is kept only for the model that made it
    live_names: Names
    sources: Names  # those whose readings it takes
    devices: Names
    digest: str = ""  # of the file that its model came from

    keeps_strays: ClassVar[bool] = False  # even a device that has spoken once is checkpointed

    @property
    def trained_devices(self) -> list[str]:
        """Those that its stages have a profile of."""
        names = [name for spec in self.model.stages for name in spec.settings.get("devices", ())]
        return [] if self.model.timing.events else list(dict.fromkeys(filter(None, names)))

    @property
    def named_devices(self) -> list[str]:
        """Those that the settings name in full."""
        return [name for name in self.devices if not {"*", "?", "["} & set(name)]


class RecommenderPlan(Plan):
    """It has no sources: it answers when it is asked."""


class SettingsPlan(Plan):
    """Its model is made from the settings, and judges every reading."""

    keeps_strays = True  # a sender of changes may not speak again for days


class LimitPlan(SettingsPlan):
    """Its conditions are the settings' alarms."""


class StatePlan(SettingsPlan):
    """Its one condition is a plant state, which suppresses alarms."""


def stage_classes(model: Model) -> list[type[Stage]]:
    """They declare what the agent can do with the model."""
    return [look_up(STAGES, spec.kind) for spec in model.stages]


def plans_of(settings: Settings) -> list[Plan]:
    """Plant states come first, so that a row which starts one is suppressed by it."""
    ledger = Ledger(settings)
    models = [_newest_plan(settings, ledger, name) for name in settings.models]
    if not settings.sources:
        if settings.alarms or settings.suppress or not all(isinstance(it, RecommenderPlan) for it in models):
            raise TuyereError(
                "there is no source; give --broker and --topic, --serial, or a [sources.NAME] table"
            )
        if not settings.broker:
            raise TuyereError("a recommender is asked over MQTT; give --broker, or a [broker] table")
    states = list(_state_plans(settings))
    alarming = [*models, *_limit_plans(settings)]
    _check_suppressed_names(settings, alarming)
    _check_near_names(settings, alarming)
    return [*states, *alarming]


def _newest_plan(settings: Settings, ledger: Ledger, name: str) -> Plan:
    """Of the last model pushed that still loads, or else of the one in the settings."""
    own, *pushed = ledger.entries[name].history
    for digest in reversed(pushed):
        try:
            return kept_plan(settings, ledger, name, digest)
        except TuyereError as error:
            log.warning("%s: going back from a pushed model: %s", name, error)
    return kept_plan(settings, ledger, name, own)


def kept_plan(settings: Settings, ledger: Ledger, name: str, digest: str) -> Plan:
    return model_plan(settings, name, load_model(ledger.path_of(name, digest)), digest)


def model_plan(settings: Settings, name: str, model: Model, digest: str = "") -> Plan:
    """The model as the settings for `name` tune it."""
    entry = settings.models[name]
    inputs = [signal.name for signal in model.inputs]
    rules = [rule.name for rule in _own_rules(model)]
    for part, given, known in (("inputs", entry.inputs, inputs), ("alarms", entry.alarms, rules)):
        for unknown in set(given) - set(known):
            choices = either(set(known[:30])) if known else "none"
            near = did_you_mean(unknown, known)
            raise TuyereError(f'models.{name}.{part}: the model has no "{unknown}"; it has {choices}{near}')
    tuned = replace(model, alarms=_tuned_rules(settings, name, model))
    if entry.stale_after is not None:
        tuned.timing = replace(model.timing, silence=float(entry.stale_after), firm_silence=True)
    live_names = [entry.inputs.get(each, each) for each in inputs]
    if any(stage.advises for stage in stage_classes(model)):
        return RecommenderPlan(name, name, tuned, fingerprint(model), live_names, (), entry.devices, digest)
    sources = entry.sources or list(settings.sources)
    needed = [entry.inputs.get(each.name, each.name) for each in model.inputs if not each.optional]
    if problem := _missing_signals(settings, sources, needed):
        problem = f"models.{name}: {problem}\nName them as in training, or map them in `inputs`"
        if set(live_names).isdisjoint(_listed_signals(settings, sources)):
            raise TuyereError(problem)
        log.warning("%s", problem)
    return Plan(name, name, tuned, fingerprint(model), live_names, sources, entry.devices, digest)


def _patience_for(signal: Input, model: Model) -> float:
    """How long a predictor's input may lack a valid reading. In a batch, some come only now and then."""
    if signal.optional or (model.timing.batch and signal.longest_gap is UNSET):
        return math.inf
    return max(STALE_HOLDS * max(signal.hold, signal.longest_gap or 0.0), LEAST_PATIENCE)


def _own_rules(model: Model) -> list[AlarmRule]:
    """A predictor has no rule for its sensors, but one that dies must not merely weaken its predictions."""
    rules = with_unreliable_alarm(model).alarms
    if model.timing.events or any(rule.name == STALE for rule in rules):
        return rules
    patience = {signal.name: _patience_for(signal, model) for signal in model.inputs}
    return [*rules, limits.stale_rule(patience, "$signal has had no valid reading for $duration")]


def _tuned_rules(settings: Settings, name: str, model: Model) -> list[AlarmRule]:
    """The model's own, and the settings' limits on its output."""
    rules = []
    for rule in _own_rules(model):
        tuning = settings.models[name].alarms.get(rule.name)
        if tuning is None:
            rules.append(rule)
        elif tuning.enabled:
            limit = rule.limit if tuning.limit is None else tuning.limit
            rules.append(limits.tuned(replace(rule, limit=limit), tuning))
    output = "value" if "value" in model.outputs else "score"
    for alarm, entry in settings.alarms.items():
        if entry.model == name:
            if output not in model.outputs or any(rule.name == alarm for rule in _own_rules(model)):
                raise TuyereError(f"alarms.{alarm}: the model has an alarm of that name, or no output")
            rules.append(limits.limit_rule(alarm, entry, model.outputs[output], model.target or output))
    return rules


def _limit_plans(settings: Settings) -> Iterator[Plan]:
    """One for each `when`, and one for all the limits that have the same sources and devices."""
    scopes: dict[tuple[tuple[str, ...], tuple[str, ...]], dict[str, LimitSettings]] = {}
    for name, entry in settings.alarms.items():
        if not entry.model:
            scopes.setdefault((tuple(entry.sources), tuple(entry.devices)), {})[name] = entry
    for (sources, devices), entries in sorted(scopes.items()):
        whens = {name: limits.when_model(name, entry) for name, entry in entries.items() if entry.when}
        signals = limits.signals_model(entries, whens)
        for name, model in whens.items():
            plan = _plan(LimitPlan, settings, f"{LIMITS}/when/{name}", model, sources, devices)
            if entries[name].stale_after is None:  # a sender of changes does not say again what still holds
                model.inputs = [replace(signal, hold=math.inf) for signal in model.inputs]
            yield plan
        key = "/".join([LIMITS, ",".join(sources), ",".join(devices)]).rstrip("/")
        yield _plan(LimitPlan, settings, key, signals, sources, devices)


def _state_plans(settings: Settings) -> Iterator[Plan]:
    for name, entry in settings.suppress.items():
        model = limits.state_model(name, entry)
        devices = [entry.of] if entry.of else entry.devices
        yield _plan(StatePlan, settings, f"suppress/{name}", model, entry.sources, devices)


def _plan(
    kind: type[Plan], settings: Settings, key: str, model: Model, sources: Names, devices: Names
) -> Plan:
    """Of a model made from the settings. Its state outlasts a change to its rules."""
    sources = sources or list(settings.sources)
    names = [signal.name for signal in model.inputs]
    if problem := _missing_signals(settings, sources, names):
        raise TuyereError(f"{'alarms' if kind is LimitPlan else 'suppress'}: {problem}")
    return kind(key, LIMITS, model, fingerprint(replace(model, alarms=[])), names, sources, devices)


def _missing_signals(settings: Settings, sources: Names, needed: Names) -> str | None:
    """Where all sources list their signals, as a PLC's tags do, a misspelt one shows before any reading."""
    if not sources or any(settings.sources[source].signals is None for source in sources):
        return None
    given = _listed_signals(settings, sources)
    missing = [name for name in needed if name not in given]
    if not missing:
        return None
    return f"no source has {listed(missing)}; they have {listed(given)}{did_you_mean(missing[0], given)}"


def _listed_signals(settings: Settings, sources: Names) -> dict[str, None]:
    return dict.fromkeys(name for source in sources for name in settings.sources[source].signals)


def _check_suppressed_names(settings: Settings, plans: list[Plan]) -> None:
    """Only a warning, since a model that is pushed later may bring the alarm."""
    names = {*OWN_ALARMS, *(rule.name for plan in plans for rule in plan.model.alarms)}
    for state, entry in settings.suppress.items():
        for wanted in entry.alarms:
            if not any(matches(name, [wanted]) for name in names):
                log.warning(
                    'suppress.%s.alarms: no alarm is named "%s"; choose %s', state, wanted, either(names)
                )


def _check_near_names(settings: Settings, plans: list[Plan]) -> None:
    """Only warnings, since a stream may have names that nothing here knows."""
    trained = [plan for plan in plans if not isinstance(plan, SettingsPlan)]
    signals = dict.fromkeys(name for plan in trained for name in plan.live_names)
    devices = dict.fromkeys(name for plan in trained for name in plan.trained_devices)
    for source, entry in settings.sources.items():
        devices |= dict.fromkeys(entry.expected_devices(source))
    patterns = {f"models.{plan.name}": plan.devices for plan in trained if not plan.model.timing.events}
    for alarm, entry in settings.alarms.items():
        patterns[f"alarms.{alarm}"] = entry.devices
        for name in limits.signals_of(entry):
            if name not in signals and (near := did_you_mean(name, signals)):
                log.warning("alarms.%s: no model reads %s%s", alarm, listed([name]), near)
    for table, wanted in patterns.items():
        for pattern in wanted:
            if not any(matches(name, [pattern]) for name in devices) and (
                near := did_you_mean(pattern, devices)
            ):
                log.warning("%s: no trained or listed device fits %s%s", table, listed([pattern]), near)
