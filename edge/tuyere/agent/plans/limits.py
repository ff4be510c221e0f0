"""A limit or a plant state becomes a tiny model, so that it takes the way that models take."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from tuyere.agent.plans.plan import LimitPlan, Plan, StatePlan
from tuyere.agent.settings import LIMITS, LimitSettings, Settings, Tuning
from tuyere.engine.changes import IF_LASTED
from tuyere.errors import TuyereError
from tuyere.expressions import expression_spec, parse
from tuyere.model import AlarmRule, Input, Model, Timing
from tuyere.model.file import fingerprint

USUAL_PATIENCE = 900.0  # seconds for which a limit's signal may be without a reading
FOR_DURATION = ", for $duration"


def tuned(rule: AlarmRule, tuning: Tuning) -> AlarmRule:
    numbers = {name: getattr(tuning, name) for name in ("on_delay", "off_delay", "deadband")}
    given = {name: float(value) for name, value in numbers.items() if value is not None}
    return replace(rule, priority=tuning.priority or rule.priority, **given)


def limit_rule(name: str, limit: LimitSettings, reads: str, signal: str) -> AlarmRule:
    below = limit.below is not None
    rule = AlarmRule(
        name=name,
        reads=reads,
        signals=[signal],
        limit=limit.below or limit.above or 0.0,
        below=below,
        message=f"$signal $level, {'below' if below else 'above'} $limit",
        details={"value": reads},
    )
    return _as_set(rule, limit)


def _as_set(rule: AlarmRule, limit: LimitSettings) -> AlarmRule:
    """An alarm that has no delay does not say that it lasted "for 0 s"."""
    if limit.message:
        rule = replace(rule, message=limit.message)
    if FOR_DURATION in rule.message:
        rule = replace(rule, message=rule.message.replace(FOR_DURATION, IF_LASTED, 1), if_lasted=FOR_DURATION)
    return tuned(rule, limit)


def limit_plans(settings: Settings) -> Iterator[Plan]:
    """One for each `when`, and one for all the limits that have the same sources and devices."""
    scopes: dict[tuple[tuple[str, ...], tuple[str, ...]], dict[str, LimitSettings]] = {}
    for name, limit in settings.alarms.items():
        if not limit.model:
            scopes.setdefault((tuple(limit.sources), tuple(limit.devices)), {})[name] = limit
    for (sources, devices), limits in sorted(scopes.items()):
        fed_by = sources or list(settings.sources)
        conditions = {}
        for name, limit in limits.items():
            if limit.when:
                message = limit.when.replace("$", "$$")
                rule = _as_set(AlarmRule(name=name, reads="truth", limit=0.5, message=message), limit)
                conditions[name] = _condition_model(f"alarms.{name}", limit.when, rule, _patience(limit))
                yield _plan(LimitPlan, f"{LIMITS}/when/{name}", conditions[name], fed_by, devices)
        key = "/".join([LIMITS, ",".join(sources), ",".join(devices)]).rstrip("/")
        yield _plan(LimitPlan, key, _signals_model(limits, conditions), fed_by, devices)


def _patience(limit: LimitSettings) -> float:
    return USUAL_PATIENCE if limit.stale_after is None else float(limit.stale_after)


def _signals_model(limits: dict[str, LimitSettings], conditions: dict[str, Model]) -> Model:
    """One pass over a block serves all the plain limits, and watches every limit's signals for staleness."""
    inputs: dict[str, Input] = {}
    patience: dict[str, float] = {}
    for name, limit in limits.items():
        for signal in conditions[name].inputs if limit.when else [Input(name=str(limit.signal))]:
            inputs[signal.name] = replace(signal, optional=True)
            patience[signal.name] = min(patience.get(signal.name, math.inf), _patience(limit))
    names = list(inputs)
    rules = [
        limit_rule(name, limit, f"inputs[{names.index(limit.signal)}]", limit.signal)
        for name, limit in limits.items()
        if limit.signal is not None
    ]
    stale = AlarmRule(name="stale", reads="ages", signals=names, limit=list(patience.values()), on_rows=2)
    stale.message = "no valid $signal for $duration"
    stale.details = {"duration": "ages"}
    firm = any(limit.stale_after is not None for limit in limits.values())
    timing = Timing(silence=min(patience.values()), firm_silence=firm)
    return Model(task=LIMITS, inputs=list(inputs.values()), timing=timing, alarms=[*rules, stale])


def state_plan(settings: Settings, name: str) -> Plan:
    """A state that is not known suppresses nothing."""
    entry = settings.suppress[name]
    patience = float(entry.stale_after)
    rule = AlarmRule(
        name=name,
        reads="truth",
        limit=0.5,
        off_delay=float(entry.off_delay),
        needs_level=True,
        expires=patience,
    )
    model = _condition_model(f"suppress.{name}", entry.when, rule, patience)
    sources = entry.sources or list(settings.sources)
    devices = [entry.of] if entry.of else entry.devices
    return _plan(StatePlan, f"suppress/{name}", model, sources, devices, suppression=entry)


def _condition_model(where: str, text: str, rule: AlarmRule, hold: float) -> Model:
    try:
        expression = parse(text)
        names = list(expression.names)
        if not names:
            raise TuyereError("it names no signal")
        stage = expression_spec([expression], names, "truth")
    except TuyereError as error:
        raise TuyereError(f"{where}.when: {error}") from None
    inputs = [Input(name=name, text=name in expression.text_names, hold=hold) for name in names]
    return Model(task=LIMITS, inputs=inputs, timing=Timing(), stages=[stage], alarms=[rule])


def _plan(
    kind: type[Plan], key: str, model: Model, sources: Sequence[str], devices: Sequence[str], **more: Any
) -> Plan:
    names = [signal.name for signal in model.inputs]
    return kind(key, LIMITS, model, fingerprint(replace(model, alarms=[])), names, sources, devices, **more)
