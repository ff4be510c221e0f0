"""From tables to a recording: all at once, or a batch of rows at a time."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from tuyere.block import MAX_DEVICES
from tuyere.errors import TuyereError
from tuyere.text import listed
from tuyere_trainer.tables.describing import reading_notes
from tuyere_trainer.tables.files import Tables, blaming, open_sheets
from tuyere_trainer.tables.options import Roles, TableOptions
from tuyere_trainer.tables.recording import Clock, Recording
from tuyere_trainer.tables.rows.clocks import common_clock
from tuyere_trainer.tables.rows.joining import Parts, join
from tuyere_trainer.tables.rows.reader import Reader
from tuyere_trainer.tables.rows.tall import read_tall
from tuyere_trainer.tables.rows.wide import Rows, gather, read_rows, read_wide
from tuyere_trainer.tables.sheet import nearest_first

NO_OPTIONS, NO_ROLES = TableOptions(), Roles()


def read_tables(tables: Tables, options: TableOptions = NO_OPTIONS, roles: Roles = NO_ROLES) -> Recording:
    reader = Reader(tables, options, roles)
    tall, parts = [layout for layout in reader.layouts if layout.tag], Parts()
    if not tall and not any(layout.sheet.separator == "" for layout in reader.layouts):
        _require(reader, _names(reader))  # before the long part
    for layout in reader.layouts:
        if not layout.tag:
            with blaming(layout.sheet.name):
                parts.append((layout.sheet.name, read_wide(reader, layout)))
    if tall:
        parts.append((tall[0].sheet.name, read_tall(reader, tall)))
    recording = _without_blank_columns(join(reader, parts))
    _require(reader, recording.names, recording.left_out)
    if len(reader.devices.words) > MAX_DEVICES and not reader.roles.events:
        raise TuyereError(f"the tables name more than {MAX_DEVICES:,} devices; give --device another column")
    recording = reader.finish(recording)
    return replace(recording, notes=reading_notes(reader.layouts, recording))


def read_batches(
    tables: Tables, options: TableOptions = NO_OPTIONS, roles: Roles = NO_ROLES, rows: int = 250_000
) -> Iterator[Recording]:
    """Wide tables of any length, in the files' order and in batches of about `rows`.

    All have the same names, and the first decides which are text. `devices`, `words` and `file_row` run on.
    """
    reader = Reader(tables, options, replace(roles, events=True))
    names, done, clocks = _names(reader), 0, dict[str, Clock]()
    _require(reader, names)
    for layout in reader.layouts:
        pieces: list[Rows] = []
        source = reader.pieces(layout)
        while True:
            with blaming(layout.sheet.name):
                for piece in source:
                    pieces.append(read_rows(reader, layout, piece))
                    if sum(len(each.time) for each in pieces) >= rows:
                        break
                if not pieces:
                    break
                batch = reader.finish(gather(reader, pieces, names))
            reader.cells.fix_kinds(names)
            clocks[layout.sheet.name] = batch.clock
            time = (
                np.arange(done, done + len(batch), dtype=float)
                if common_clock(clocks) == "rows"
                else batch.time
            )
            batch = replace(batch, time=time, file_row=batch.file_row + done, undated=batch.undated + done)
            yield replace(batch, notes=reading_notes(reader.layouts, batch))
            done += len(batch)


def column_names(tables: Tables, options: TableOptions = NO_OPTIONS) -> list[str]:
    """The columns as they are written. Only the first rows of each file are read."""
    return list(dict.fromkeys(name for sheet in open_sheets(tables, options) for name in sheet.head.columns))


def _names(reader: Reader) -> list[str]:
    return list(
        dict.fromkeys(name for each in reader.layouts for name in each.signals(each.sheet.head.columns))
    )


def _require(reader: Reader, names: list[str], left_out: Collection[str] = ()) -> None:
    where = reader.layouts[0].sheet.name if len(reader.layouts) == 1 else "the tables"
    present = {*names, *left_out}
    if lacking := [name for name in reader.roles.required if name not in present or name in left_out]:
        flagged = [
            name
            for name in lacking
            if name in (*reader.options.ignore, reader.options.device, reader.options.time)
        ]
        if flagged:
            raise TuyereError(
                f"{listed(flagged)} is needed as a signal; do not give it to --ignore, --device or --time"
            )
        others = listed(nearest_first(names, lacking[0]))
        raise TuyereError(f"{where}: there is no column {listed(lacking, 5)}; there are {others}")
    present.update(name for layout in reader.layouts for name in layout.sheet.head.columns)
    influx = any("_value" in layout.sheet.head for layout in reader.layouts)
    if not (reader.roles.lenient or influx) and (
        unknown := [n for n in reader.options.ignore if n not in present]
    ):
        others = listed(nearest_first(names, unknown[0]))
        raise TuyereError(f"{where}: there is no column {listed(unknown)}; give --ignore one of {others}")
    if not names:
        raise TuyereError(f"{where}: there is no column of readings; check the separator, and --ignore")


def _without_blank_columns(recording: Recording) -> Recording:
    """A separator at the end of each row makes a column that has neither name nor readings."""
    names = [
        n for n in recording.names if not (n.startswith("Unnamed ") and np.isnan(recording.column(n)).all())
    ]
    return (
        recording
        if names == recording.names
        else replace(recording, names=names, values=recording.columns(names))
    )
