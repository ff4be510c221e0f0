"""One way to read tables, for every command."""

from tuyere_trainer.tables.options import Roles, TableOptions
from tuyere_trainer.tables.recording import Recording

__all__ = ["Recording", "Roles", "TableOptions"]
