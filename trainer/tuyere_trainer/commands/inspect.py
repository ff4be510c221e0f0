"""Show what tables hold and how they are read, or what a model reads and gives.

For each signal: its range, how often it is read, its gaps (over five usual intervals), its share of bad
readings, and its flat stretches (ten or more equal readings in a row).

examples:
  tuyere inspect export.csv --zone Europe/Berlin
  tuyere inspect export.csv --readings > readings.csv
  tuyere inspect pump.tuyere
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tuyere.agent.updates.orders import digest_of
from tuyere.block import BAD, Floats
from tuyere.engine import load_model
from tuyere.model import Model
from tuyere.model.file import is_model
from tuyere.options import add_options, read_options
from tuyere.text import counted, listed, print_table, printable
from tuyere.times import format_duration
from tuyere_trainer.modelling.groups import Groups, runs, usual_gap
from tuyere_trainer.tables import Recording, Roles, TableOptions, announce, describe, read_tables
from tuyere_trainer.tables.frames import print_csv, readings
from tuyere_trainer.tables.vocabulary import LABEL_NAMES, plain

COLUMNS = ("signal", "unit", "readings", "bad", "min", "median", "max", "every", "gaps", "flat", "states")
FOR_EVER = 1e9  # seconds
GAP = 5  # times the usual interval
FLAT_READINGS = 10  # fewer equal readings in a row are no stretch
SHOWN = 5  # of a label's or a text signal's values


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--readings", action="store_true", help="write each reading as CSV: time,name,value")
    parser.add_argument("--label", metavar="COL", help="the column of labels, whose values are counted")
    add_options(parser, TableOptions)


def main(arguments: Namespace) -> None:
    if all(path.is_file() and is_model(path) for path in arguments.files):
        for path in arguments.files:
            _show_model(load_model(path), digest_of(path.read_bytes()))
        return
    label = (arguments.label,) if arguments.label else ()
    recording = read_tables(arguments.files, read_options(arguments, TableOptions), Roles(label, label))
    if arguments.readings:
        announce(recording)
        for number, frame in enumerate(readings(recording)):
            print_csv(frame, header=not number)
        return
    for line in (*describe(recording), _devices(recording), _label(recording, arguments.label), ""):
        print(printable(line))
    _print_filled(COLUMNS, [row for row in profiles(recording) if row[0] not in label])


def _print_filled(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    used = [j for j in range(len(columns)) if any(row[j] for row in rows)]
    print_table([columns[j] for j in used], [[row[j] for j in used] for row in rows])


def _show_model(model: Model, digest: str) -> None:
    """What someone who maps live tags to its inputs needs to know."""
    timing = model.timing
    facts = {
        "Task": f"{model.task} ({model.method})" if model.method else model.task,
        "Digest": digest[:12],  # as `push` and `fleet` show it
        "Target": f"{model.target}, in {model.unit}" if model.target and model.unit else model.target,
        "Classes": listed(model.classes),
        "Batch": timing.batch,
        "Step": timing.period and format_duration(timing.period),
        "Outputs": ", ".join(model.outputs),
        "Alarms": ", ".join(dict.fromkeys(rule.name for rule in model.alarms)) or "none",
    }
    print(*(printable(f"{title}: {fact}.") for title, fact in facts.items() if fact), "", sep="\n")
    rows = []
    for signal in model.inputs:
        kind = "text" if signal.text else "number"
        kind += ", optional" if signal.optional else ""
        limits = ("" if signal.text or x is None else f"{x:.6g}" for x in (signal.low, signal.high))
        hold = format_duration(signal.hold) if signal.hold < FOR_EVER and not timing.events else ""
        rows.append([signal.name, signal.unit, kind, *limits, hold])
    _print_filled(("input", "unit", "kind", "min", "max", "holds for"), rows)


def _devices(recording: Recording) -> str:
    if any(recording.devices):
        return f"Devices: {listed(recording.devices, 8)}."
    if 2 * len(np.unique(recording.time)) <= len(recording):
        return "Device: none, yet many rows share a time. If a column says whose they are, give --device."
    return "Device: none, so all rows are from one."


def _label(recording: Recording, label: str | None) -> str:
    if label:
        return f'Label: "{label}": {_commonest(recording, label)}.'
    if likely := [name for name in recording.names if plain(name) in LABEL_NAMES]:
        return f"Label: none. Unless --label or --ignore names them, these are inputs: {listed(likely)}."
    return "Label: none."


def _commonest(recording: Recording, name: str) -> str:
    column = recording.column(name)
    codes, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    top = np.argsort(-counts, kind="stable")[:SHOWN]
    shares = [f"{recording.words[name][codes[j]][:30]} {_share(counts[j], counts.sum())}" for j in top]
    return ", ".join(shares) + (f" and {counted(len(codes) - SHOWN, 'other')}" if len(codes) > SHOWN else "")


def _share(part: int, whole: int) -> str:
    return "<0.1%" if 0 < 1000 * part < whole else f"{part / max(whole, 1):.1%}".replace(".0%", "%")


def profiles(recording: Recording) -> Iterator[list[str]]:
    """The `COLUMNS` of each signal. Intervals, gaps and stretches lie within one device."""
    order = Groups(recording.device).order if len(recording.devices) > 1 else slice(None)
    times = recording.time[order]
    devices = recording.device[order]
    for name, column in zip(recording.names, recording.values.T, strict=True):
        column = np.ascontiguousarray(column[order])
        present = ~np.isnan(column)
        values = column[present]
        time = times[present]
        valid = values[values != BAD]
        joined = np.diff(devices[present]) == 0
        steps = np.diff(time)[joined]
        interval = usual_gap(steps, np.inf)
        same = joined & (values[1:] == values[:-1]) & (values[1:] != BAD)
        starts, ends = runs(same).T
        quantiles = ["", "", ""]
        if len(valid) and name not in recording.words:
            # Of halves, or the span between two huge readings would overflow.
            quantiles = [f"{2 * half:.6g}" for half in np.quantile(valid / 2, [0, 0.5, 1])]
        yield [
            name,
            recording.units.get(name, ""),
            f"{len(values):,}",
            _share(len(values) - len(valid), len(values)),
            *quantiles,
            format_duration(interval) if interval < np.inf else "",
            _stretches(steps[steps > GAP * interval]),
            _stretches((time[ends] - time[starts])[ends - starts + 1 >= FLAT_READINGS]),
            _commonest(recording, name) if name in recording.words else "",
        ]


def _stretches(seconds: Floats) -> str:
    return f"{len(seconds):,} (longest {format_duration(seconds.max())})" if len(seconds) else "0"
