"""One way to read tables, for every command."""

from tuyere_trainer.tables.options import Roles, TableOptions
from tuyere_trainer.tables.reading import Tables, describe, read_tables
from tuyere_trainer.tables.recording import Recording

__all__ = ["Recording", "Roles", "TableOptions", "Tables", "describe", "read_tables"]
