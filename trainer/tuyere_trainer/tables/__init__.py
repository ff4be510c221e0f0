"""One way to read tables, for every command.

files/ opens a file as a `Sheet`, layout.py says what each column is for, and rows/ makes a `Recording` of the
sheets, asking cells/ what each cell means.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tuyere.block import MAX_DEVICES
from tuyere.errors import TuyereError
from tuyere.text import listed
from tuyere_trainer.tables.files import Tables
from tuyere_trainer.tables.recording import Clock, Recording, Roles, TableOptions, announce, describe
from tuyere_trainer.tables.rows.clocks import common_clock
from tuyere_trainer.tables.rows.join import ByFile, join
from tuyere_trainer.tables.rows.reader import TableReader, read_wide, wide_batches
from tuyere_trainer.tables.rows.tall import read_tall
from tuyere_trainer.tables.sheet import all_names, suggestions

__all__ = [
    "Recording",
    "Roles",
    "TableOptions",
    "Tables",
    "announce",
    "describe",
    "read_batches",
    "read_tables",
]

NO_OPTIONS = TableOptions()
NO_ROLES = Roles()


def read_tables(tables: Tables, options: TableOptions = NO_OPTIONS, roles: Roles = NO_ROLES) -> Recording:
    reader = TableReader(tables, options, roles)
    tall = [layout for layout in reader.layouts if layout.tag]
    parts = ByFile()
    if not tall and not any(layout.sheet.separator == "" for layout in reader.layouts):
        _require(reader, all_names(layout.signals() for layout in reader.layouts))  # before the long part
    for layout in reader.layouts:
        if not layout.tag:
            parts.append((layout.sheet.name, read_wide(reader, layout)))
    if tall:
        parts.append((tall[0].sheet.name, read_tall(reader, tall)))
    recording = _without_blank_columns(join(reader, parts))
    _require(reader, recording.names)
    if len(reader.devices.words) > MAX_DEVICES and not reader.roles.events:
        raise TuyereError(f"the tables name more than {MAX_DEVICES:,} devices; give --device another column")
    return reader.finish(recording)


def read_batches(
    tables: Tables, options: TableOptions = NO_OPTIONS, roles: Roles = NO_ROLES, rows: int = 250_000
) -> Iterator[Recording]:
    """Wide tables of any length, in the files' order and in batches of about `rows`.

    All have the same names, and the first decides which are text. `devices`, `words` and `file_row` run on.
    """
    reader = TableReader(tables, options, replace(roles, events=True))
    names = all_names(layout.signals() for layout in reader.layouts)
    done = 0
    clocks: dict[str, Clock] = {}
    _require(reader, names)
    for layout in reader.layouts:
        for batch in wide_batches(reader, layout, rows, names):
            clocks[layout.sheet.name] = batch.clock
            if common_clock(clocks) == "rows":
                batch = replace(batch, time=np.arange(done, done + len(batch), dtype=float))
            yield reader.finish(replace(batch, file_row=batch.file_row + done, undated=batch.undated + done))
            reader.cells.fix_kinds(names)
            done += len(batch)


def _require(reader: TableReader, names: list[str]) -> None:
    options = reader.options
    where = reader.layouts[0].sheet.name if len(reader.layouts) == 1 else "the tables"
    present = set(names)
    lacking = [name for name in reader.roles.required if name not in present]
    flagged = [name for name in lacking if name in (*options.ignore, options.device, options.time)]
    if flagged:
        raise TuyereError(
            f"{listed(flagged)} is needed as a signal; do not give it to --ignore, --device or --time"
        )
    if lacking:
        others = suggestions(names, lacking[0])
        raise TuyereError(f"{where}: there is no column {listed(lacking, 5)}; there are {others}")
    columns = {name for layout in reader.layouts for name in layout.sheet.head.columns}
    present.update(reader.left_out, columns)
    unknown = [name for name in options.ignore if name not in present]
    if unknown and not reader.roles.lenient and "_value" not in columns:  # InfluxDB's tags are gone by now
        others = suggestions(names, unknown[0])
        raise TuyereError(f"{where}: there is no column {listed(unknown)}; give --ignore one of {others}")
    if not names:
        raise TuyereError(f"{where}: there is no column of readings; check the separator, and --ignore")


def _without_blank_columns(recording: Recording) -> Recording:
    """A separator at the end of each row makes a column that has neither name nor readings."""
    blank = {n for n in recording.names if n.startswith("Unnamed ") and np.isnan(recording.column(n)).all()}
    if not blank:
        return recording
    names = [name for name in recording.names if name not in blank]
    return replace(recording, names=names, values=recording.columns(names))
