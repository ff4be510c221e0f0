"""One way to read tables, for every command.

A file is opened as a `Sheet` of cells (files), its columns are given their parts (layout), and its rows are
read (wide, tall), joined with those of other files (joining) and put in order of arrival (ordering).
"""

from tuyere_trainer.tables.clocks import require_same_clock
from tuyere_trainer.tables.describing import describe
from tuyere_trainer.tables.files import Tables
from tuyere_trainer.tables.options import Roles, TableOptions
from tuyere_trainer.tables.reading import column_names, read_batches, read_tables
from tuyere_trainer.tables.recording import Recording

__all__ = [
    "Recording",
    "Roles",
    "TableOptions",
    "Tables",
    "column_names",
    "describe",
    "read_batches",
    "read_tables",
    "require_same_clock",
]
