"""A limit or a plant state becomes a tiny model, so that it takes the way that models take."""

import math

from msgspec.structs import replace

from tuyere.agent.settings import LIMITS, AlarmTuning, LimitSettings, SuppressionSettings
from tuyere.engine.changes import IF_LASTED
from tuyere.engine.silence import STALE
from tuyere.errors import TuyereError
from tuyere.expressions import expression_spec, parse
from tuyere.model import AlarmRule, Input, Model, Timing

USUAL_PATIENCE = 900.0  # seconds for which a limit's signal may be without a reading
FOR_DURATION = ", for $duration"  # is left out of a message, rather than say "for 0 s"


def tuned(rule: AlarmRule, tuning: AlarmTuning) -> AlarmRule:
    numbers = {name: getattr(tuning, name) for name in ("on_delay", "off_delay", "deadband")}
    given = {name: float(value) for name, value in numbers.items() if value is not None}
    return replace(rule, priority=tuning.priority or rule.priority, **given)


def limit_rule(name: str, limit: LimitSettings, reads: str, signal: str) -> AlarmRule:
    below = limit.below is not None
    level = limit.below or limit.above or 0.0
    rule = AlarmRule(name=name, reads=reads, signals=[signal], limit=level, below=below, timed=True)
    rule.details = {"value": reads}
    usual = f"$signal $level, {'below' if below else 'above'} $limit"
    return _worded(tuned(rule, limit), limit.message or usual)


def _worded(rule: AlarmRule, message: str) -> AlarmRule:
    if FOR_DURATION not in message:
        return replace(rule, message=message)
    return replace(rule, message=message.replace(FOR_DURATION, IF_LASTED), if_lasted=FOR_DURATION)


def stale_rule(patience: dict[str, float], message: str) -> AlarmRule:
    """For all of a model's inputs, each with the seconds for which it may lack a valid reading."""
    rule = AlarmRule(
        name=STALE, reads="ages", signals=list(patience), limit=list(patience.values()), on_rows=2
    )
    return replace(rule, message=message, details={"duration": "ages"})


def signals_of(limit: LimitSettings) -> list[str]:
    """A limit on a model reads none."""
    if limit.when:
        return list(parse(limit.when).names)
    return [limit.signal] if limit.signal else []


def signals_model(limits: dict[str, LimitSettings], whens: dict[str, Model]) -> Model:
    """One pass over a block serves all the plain limits, and watches every limit's signals for staleness."""
    inputs: dict[str, Input] = {}
    patience: dict[str, float] = {}
    for name, limit in limits.items():
        for signal in whens[name].inputs if limit.when else [Input(name=str(limit.signal))]:
            inputs[signal.name] = replace(signal, optional=True)
            patience[signal.name] = min(patience.get(signal.name, math.inf), _patience(limit))
    names = list(inputs)
    rules = [
        limit_rule(name, limit, f"inputs[{names.index(limit.signal)}]", limit.signal)
        for name, limit in limits.items()
        if limit.signal is not None
    ]
    stale = stale_rule(patience, "no valid $signal for $duration")
    firm = any(limit.stale_after is not None for limit in limits.values())
    timing = Timing(silence=min(patience.values()), firm_silence=firm)
    return Model(task=LIMITS, inputs=list(inputs.values()), timing=timing, alarms=[*rules, stale])


def when_model(name: str, limit: LimitSettings) -> Model:
    assert limit.when
    rule = _worded(tuned(_truth_rule(name), limit), limit.message or limit.when.replace("$", "$$"))
    return _expression_model(f"alarms.{name}", limit.when, rule, _patience(limit))


def state_model(name: str, state: SuppressionSettings) -> Model:
    """A state that is not known suppresses nothing."""
    patience = float(state.stale_after)
    rule = replace(_truth_rule(name), off_delay=float(state.off_delay), needs_level=True, expires=patience)
    return _expression_model(f"suppress.{name}", state.when, rule, patience)


def _patience(limit: LimitSettings) -> float:
    return USUAL_PATIENCE if limit.stale_after is None else float(limit.stale_after)


def _truth_rule(name: str) -> AlarmRule:
    return AlarmRule(name=name, reads="truth", limit=0.5, timed=True)


def _expression_model(where: str, text: str, rule: AlarmRule, hold: float) -> Model:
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
