"""One way to read tables, for every command.

reading.py leads the way: files/ opens a file as a `Sheet`, layout.py says what each column is for, and rows/
makes a `Recording` of the sheets, asking cells/ what each cell means. describing.py, profile.py and
writing.py show the result.
"""

from tuyere_trainer.tables.describing import counted, describe
from tuyere_trainer.tables.files import Tables, paths_of
from tuyere_trainer.tables.loader import column_names, read_batches, read_tables
from tuyere_trainer.tables.options import Roles, TableOptions
from tuyere_trainer.tables.recording import Recording
from tuyere_trainer.tables.rows.clocks import require_same_clock
from tuyere_trainer.tables.sheet import unique_names
from tuyere_trainer.tables.writing import print_csv, text_column, time_column

__all__ = [
    "Recording",
    "Roles",
    "TableOptions",
    "Tables",
    "column_names",
    "counted",
    "describe",
    "paths_of",
    "print_csv",
    "read_batches",
    "read_tables",
    "require_same_clock",
    "text_column",
    "time_column",
    "unique_names",
]
