"""Tables with a column for each signal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import polars as pl

from tuyere.block import ABSENT, BAD
from tuyere.errors import TuyereError
from tuyere.text import printable
from tuyere_trainer.modelling.groups import Mask
from tuyere_trainer.tables.cells.qualities import bad_codes
from tuyere_trainer.tables.cells.values import Lexicon
from tuyere_trainer.tables.files import errors_about
from tuyere_trainer.tables.layout import Layout
from tuyere_trainer.tables.recording import Recording
from tuyere_trainer.tables.rows.arrival_order import in_arrival_order
from tuyere_trainer.tables.rows.reader import Chunk, Reader
from tuyere_trainer.tables.sheet import NO_ROWS, all_names


def read_wide(reader: Reader, layout: Layout) -> Recording:
    recording = next(wide_batches(reader, layout, np.inf, names=()), None)
    if recording is None:
        raise TuyereError(printable(f"{layout.sheet.name}: {NO_ROWS}"))
    return in_arrival_order(recording, reader.roles)


def wide_batches(reader: Reader, layout: Layout, rows: float, names: Sequence[str]) -> Iterator[Recording]:
    """In the file's order, and in batches of about `rows`."""
    parts: list[Recording] = []
    local: list[Mask] = []
    with errors_about(layout.sheet.name):
        for chunk in reader.chunks(layout):
            parts.append(_parse(reader, layout, chunk))
            local.append(chunk.local)
            if sum(map(len, parts)) >= rows:
                yield _dated(reader, concatenate(parts, names), np.concatenate(local))
                local.clear()
        if parts:
            yield _dated(reader, concatenate(parts, names), np.concatenate(local))


def _parse(reader: Reader, layout: Layout, chunk: Chunk) -> Recording:
    names = layout.signals(chunk.frame.columns)
    columns = np.empty((len(names), chunk.frame.height))
    for j, name in enumerate(names):
        columns[j] = reader.cells.read(chunk.frame[name], chunk.numbers)
    position = {name: j for j, name in enumerate(names)}
    for name, (sample, judged) in layout.qualities.items():
        codes = Lexicon()
        codes.place(sample)  # which these rows may lack
        places = codes.places(chunk.column(name))
        bad = bad_codes(name, codes.words, reader.options.good_code)[places]
        for signal in position.keys() & judged:
            columns[position[signal], bad] = BAD
    return Recording(names, columns.T, chunk.time, chunk.device, [], np.arange(len(chunk.time)), chunk.clock)


def concatenate(parts: list[Recording], names: Sequence[str] = ()) -> Recording:
    """One below another, with these columns or else all. It empties the list, so nothing is held twice."""
    names = list(names) or all_names(part.names for part in parts)
    position = {name: j for j, name in enumerate(names)}
    *starts, rows = accumulate(map(len, parts), initial=0)
    whole = Recording(
        names,
        np.empty((rows, len(names))),
        np.concatenate([part.time for part in parts]),
        np.concatenate([part.device for part in parts]),
        [],
        np.concatenate([part.file_row + start for part, start in zip(parts, starts, strict=True)]),
        parts[0].clock,
        undated=np.concatenate([part.undated + start for part, start in zip(parts, starts, strict=True)]),
    )
    for start in starts:
        part = parts.pop(0)
        values = whole.values[start : start + len(part)]
        if part.names == names:
            values[:] = part.values
        else:
            values[:] = ABSENT
            shared = [j for j, name in enumerate(part.names) if name in position]
            values[:, [position[part.names[j]] for j in shared]] = part.values[:, shared]
    return whole


def _dated(reader: Reader, recording: Recording, local: Mask) -> Recording:
    """With its zone applied, and a time in every row."""
    time = recording.time
    clock = reader.clock(recording.clock, time, local, recording.device)
    undated = np.flatnonzero(np.isnan(time))
    if len(undated) == len(time):
        raise TuyereError(
            "none of its times can be read; write them like 2026-03-10 08:15:00, or give --time"
        )
    if len(undated):
        neighbour = pl.col("time").fill_nan(None).forward_fill().backward_fill()
        rows = pl.DataFrame({"time": time, "device": recording.device})
        time = rows.select(neighbour.over("device").fill_null(neighbour)).to_series().to_numpy(writable=True)
        if not reader.roles.events:  # readings that cannot be placed in time are of no use
            recording.values[undated] = ABSENT
    return replace(recording, time=time, clock=clock, undated=undated)
