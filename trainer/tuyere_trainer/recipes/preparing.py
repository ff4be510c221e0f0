"""`--when`, `--derive` and `--exclude`: which signals a recipe starts from, and which rows it learns from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tuyere import quality
from tuyere.block import Mask, code_of
from tuyere.errors import TuyereError
from tuyere.expressions import Expression, expression_spec, parse, require_columns
from tuyere.model import Model
from tuyere.options import option
from tuyere.registry import either
from tuyere.stages import Columns
from tuyere.stages.signals.gate import gate_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.findings import Note, emit
from tuyere_trainer.recipes.inputs import MAX_STATES, blank_model
from tuyere_trainer.recipes.periods import not_excluded
from tuyere_trainer.recipes.recipe import TrainOptions
from tuyere_trainer.recipes.reporting import hold_changes
from tuyere_trainer.replaying import last_marked_row, replay
from tuyere_trainer.tables import Recording

DEFINITION = re.compile(r"(`[^`]+`|[^=<>!`]+)\s*=(?!=)(.*)", re.DOTALL)


@dataclass(frozen=True)
class PreparingOptions(TrainOptions):
    when: str | None = option("learn and judge only in this state, like 'speed > 100'", None, metavar="EXPR")
    derive: tuple[str, ...] = option(
        "add a signal, like 'rise = outlet - inlet'; may be repeated", (), metavar="NAME=EXPR"
    )
    exclude: tuple[str, ...] = option(
        "do not learn from a period, like 2026-03-01..2026-03-04; may be repeated", (), metavar="FROM..TO"
    )


@dataclass(frozen=True)
class Prepared:
    builder: ModelBuilder  # its model has inputs, timing and the first stages
    signals: Columns  # NaN outside the running state
    names: list[str]  # the measured signals, and then the derived ones
    units: list[str]
    rows: Mask  # those of the recording to learn from
    stopped: Mask  # those in which `--when` is known to be false

    @property
    def model(self) -> Model:
        return self.builder.model


def prepare(
    task: str,
    recording: Recording,
    options: PreparingOptions,
    signals: Sequence[str],
    *,
    batch: str | None = None,
    extra: Sequence[str] = (),
) -> Prepared:
    """The model's inputs are `signals`, then `extra`, the batch and any other column of an expression."""
    derived = _definitions(options.derive, recording)
    expressions = list(derived.values())
    if options.when:
        expressions.append(parse(options.when))
    for done, expression in enumerate(expressions):
        check_expression(expression, recording, list(derived)[:done])
    names = [*signals, *derived]
    if not names:
        raise TuyereError("no column can serve as a signal; `tuyere inspect` shows how the table is read")
    named = [name for expression in expressions for name in expression.names if name not in derived]
    columns = list(dict.fromkeys([*signals, *extra, *([batch] if batch else []), *named]))
    rows = not_excluded(recording, options.exclude)
    model = blank_model(task, recording.where(rows), columns, batch=batch)
    hold_changes(model, recording)
    builder = ModelBuilder(model)
    written = builder.inputs[: len(signals)]
    stopped = np.zeros(len(recording), bool)
    if expressions:
        spec = expression_spec(expressions, columns, keep=len(signals), names=list(derived))
        computed = builder.add(spec, writes="computed")
        written = builder.add(gate_spec(), computed, writes="running") if options.when else computed
        checked = {name: computed[j] for j, name in enumerate(derived, len(signals))}
        running, stopped = _running_and_stopped(model, recording, checked, options.when)
        rows &= running
    if not rows.any():
        raise TuyereError("--when and --exclude leave no row to learn from; widen one of them")
    if not rows.all():
        _narrow_ranges(model, recording, rows)
    units = [recording.units.get(name, "") for name in names]
    return Prepared(builder, written, names, units, rows, stopped)


def check_expression(expression: Expression, recording: Recording, derived: Sequence[str] = ()) -> None:
    """A misspelt state would never match, and nothing else would show it."""
    require_columns(expression, [*recording.names, *derived])
    for name, state in expression.states:
        words = recording.words.get(name)
        if code_of(state) < 2**52 or code_of(state) in (words or ()):
            continue
        remedy = f"it is {either(list(words.values())[:MAX_STATES])}" if words else "it holds numbers"
        raise TuyereError(f'in \'{expression.text}\': "{name}" is never "{state}"; {remedy}')


def _definitions(texts: Sequence[str], recording: Recording) -> dict[str, Expression]:
    derived: dict[str, Expression] = {}
    for text in texts:
        match = DEFINITION.fullmatch(text.strip())
        if not match:
            raise TuyereError(f"--derive '{text}' needs a name, as in 'rise = outlet - inlet'")
        name = match[1].strip().strip("`")
        if name in derived or name in recording.names:
            raise TuyereError(f'--derive: there already is a signal "{name}"; choose another name')
        derived[name] = parse(match[2])
    return derived


def _running_and_stopped(
    model: Model, recording: Recording, derived: dict[str, Columns], when: str | None
) -> tuple[Mask, Mask]:
    """A row in which the condition has no value is neither."""
    replayed = replay(model, recording, derived.values())
    for name, column in derived.items():
        if np.isnan(replayed.kept[column]).all():
            raise TuyereError(
                f'--derive: "{name}" never has a value; look for a division by 0 or an empty column'
            )
    if not when:
        return np.ones(len(recording), bool), np.zeros(len(recording), bool)
    # A row that made no step of its own is in the state of the step before it.
    step = last_marked_row(recording, replayed.stepped, model.timing.batch)
    running = replayed.quality[step] < quality.NOT_RUNNING
    if not running.any():
        raise TuyereError(f"--when '{when}' is never true; `tuyere inspect` shows each column's range")
    emit(Note(f"'{when}' holds in {running.sum():,} of {len(running):,} rows."))
    return running, replayed.quality[step] == quality.NOT_RUNNING


def _narrow_ranges(model: Model, recording: Recording, rows: Mask) -> None:
    for signal in model.inputs:
        values = recording.column(signal.name)[rows]
        values = values[np.isfinite(values)]
        if len(values) and not signal.text:
            signal.low = float(values.min())
            signal.high = float(values.max())
