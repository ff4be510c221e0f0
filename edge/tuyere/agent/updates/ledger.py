"""Which models were pushed to a gateway. One atomic write of this file is what makes an update happen."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tuyere.agent.settings import Settings
from tuyere.agent.updates.orders import Digest, Outcome
from tuyere.errors import TuyereError
from tuyere.files import write_atomic

log = logging.getLogger(__name__)

FORMAT = 1


class Entry(Struct, kw_only=True, frozen=True):
    history: tuple[Digest, ...]  # the model in the settings, then those pushed; the last one runs
    files: dict[str, str] = {}  # the names that pushed ones had on the workstation, by digest
    shadow: Digest | None = None
    probation: float = 0.0  # its length, until the last model has passed it
    starts: int = 0  # of the agent, in this probation, that have not ended in a clean stop
    sequence: int = 0  # of the last order carried out or refused
    begun: tuple[int, int] = (0, 0)  # an order's sequence, and how often loading its model was begun
    state: Outcome = "running"
    reason: str = ""


class LedgerFile(Struct):
    format: int
    models: dict[str, Entry] = {}


def digest_of_file(path: Path) -> str:
    """Empty if it cannot be read. Loading the model says why."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() if path.is_file() else ""
    except OSError:
        return ""


class Ledger:
    """Pushes hold only over the model that they replaced: another file in the settings takes their place."""

    def __init__(self, settings: Settings) -> None:
        self.folder = (settings.state or Path()) / "updates"
        self.damaged = False
        self._settings = settings
        self._path = self.folder / "ledger.json"
        self._kept = self._read()
        self.entries = {name: self._entry(name) for name in settings.models}

    def _read(self) -> dict[str, Entry]:
        try:
            stored = msgspec.json.decode(self._path.read_bytes(), type=LedgerFile)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (msgspec.DecodeError, UnicodeError):
            self.damaged = True
            return {}
        if stored.format > FORMAT:
            raise TuyereError(f"{self._path} was written by a newer tuyere; upgrade, or give another --state")
        return stored.models

    def _entry(self, name: str) -> Entry:
        own = digest_of_file(self._settings.models[name].file)
        kept = self._kept.get(name)
        if kept and kept.history[:1] == (own,):
            return kept
        return Entry(history=(own,), sequence=kept.sequence if kept else 0)

    def path_of(self, name: str, digest: str) -> Path:
        own = digest == self.entries[name].history[0]
        return self._settings.models[name].file if own else self.folder / f"{digest}.tuyere"

    @property
    def outdated(self) -> bool:
        """The file still tells of pushes that the settings have since replaced."""
        return any(self._kept.get(name, entry) != entry for name, entry in self.entries.items())

    def set_aside(self) -> None:
        log.warning("%s was damaged, so the models in the settings run until the next push", self._path)
        with suppress(OSError):
            self._path.replace(self._path.with_suffix(".damaged"))

    def save(self, changed: dict[str, Entry]) -> None:
        """On an OSError, nothing has changed."""
        kept = self._kept | changed
        self.folder.mkdir(exist_ok=True)
        write_atomic(self._path, msgspec.json.encode(LedgerFile(FORMAT, kept)))
        self.entries |= changed
        self._kept = kept

    def tidy(self) -> None:
        wanted = {digest for entry in self._kept.values() for digest in (*entry.history, entry.shadow)}
        for path in self.folder.glob("*.tuyere*"):  # and drafts that a power cut left
            if path.stem not in wanted:
                with suppress(OSError):
                    path.unlink()
