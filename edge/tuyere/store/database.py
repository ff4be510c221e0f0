"""Two SQLite files of keyed shelves. The spare repeats every commit that concerns an alarm.

Writes gather in memory until a commit succeeds, so a full or read-only disk stops nothing but the keeping.
"""

import errno
import heapq
import logging
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from tuyere.errors import TuyereError

log = logging.getLogger(__name__)

FORMAT = 1
SCHEMA = f"""
    BEGIN;
    CREATE TABLE shelves (shelf TEXT, key, value BLOB, UNIQUE (shelf, key));
    INSERT INTO shelves VALUES ('meta', 'generation', 0);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
PRAGMAS = """
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA cache_size = -512; PRAGMA wal_autocheckpoint = 250; PRAGMA journal_size_limit = 2000000;
"""
PUT = "INSERT INTO shelves VALUES (?, ?, ?) ON CONFLICT (shelf, key) DO UPDATE SET value = excluded.value"
DELETE = "DELETE FROM shelves WHERE shelf = ? AND key = ?"
LOG_HEADS = (b"", b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83")
BULKY = ("values", "readings")  # shelves that the spare does without
TROUBLE = (sqlite3.Error, OSError)
DISK_ERRNOS = (errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EIO)
# Those of SQLite's errors that say nothing against the file's content.
DISK_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM")
NO_LOCKS = "win32-none" if os.name == "nt" else "unix-none"  # SQLite's names for file access without them
ALL_LOST = "the state and its spare were damaged: alarms, undelivered messages and baselines are lost"

RowKey = str | int
Writes = dict[tuple[str, RowKey], bytes | None]  # None deletes


class Copy:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._log = Path(f"{path}-wal")
        self.connection: sqlite3.Connection | None = None
        self.generation = -1  # the number of commits about alarms that it holds
        self.damaged = False
        self._writable = False
        self._sound = False  # it has passed SQLite's check, which reads it whole

    def open(self) -> None:
        """For writing. If that fails, what is there can still be read."""
        self.close()
        try:
            self._open_sound(self._open_to_write)
        except TROUBLE:
            self.close()
            with suppress(*TROUBLE):
                self._open_sound(self._open_to_read)
            raise
        self._writable = True

    def _open_sound(self, connect: Callable[[], None]) -> None:
        try:
            sound = self._looks_sound()
            if sound:
                connect()
                sound = self._check()
        except sqlite3.DatabaseError as error:
            self.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise TuyereError(
                    f"another agent is using {self.path.parent}; give this one its own --name or --state"
                ) from None
            if error.sqlite_errorname.startswith(DISK_ERRORS):
                raise
            sound = False
        if not sound:
            self.set_aside()
            connect()
            self._check()

    def _looks_sound(self) -> bool:
        """SQLite would pass over a wrecked log, or an emptied file, in silence."""
        with suppress(FileNotFoundError), self._log.open("rb") as file:
            if file.read(4) not in LOG_HEADS:
                return False
        return not self._is_empty()

    def _is_empty(self) -> bool:
        return self.path.exists() and not self.path.stat().st_size

    def _open_to_write(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.connection = db = sqlite3.connect(self.path, timeout=0.5, isolation_level=None)
        try:
            db.executescript(PRAGMAS)
            if not self._version(db):
                db.executescript(SCHEMA)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname.startswith(DISK_ERRORS) and self._is_empty():
                self.close()
                self.path.unlink()  # we made it, and the next try would take it for a damaged one
            raise

    def _open_to_read(self) -> None:
        """A file in WAL mode needs a lock for writing even to be read, unless SQLite is told to take none."""
        how = f"vfs={NO_LOCKS}" if self._log.exists() else "immutable=1"
        address = f"{self.path.absolute().as_uri()}?mode=ro&{how}"
        self.connection = db = sqlite3.connect(address, uri=True, isolation_level=None)
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -512")
        if not self._version(db):
            self.close()
            raise FileNotFoundError(f"nothing was ever written to {self.path}")

    def _version(self, db: sqlite3.Connection) -> int:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            self.close()
            raise TuyereError(f"{self.path} was written by a newer tuyere; upgrade, or give another --state")
        return version

    def _check(self) -> bool:
        db = self.connection
        assert db
        self._sound = self._sound or db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
        if self._sound:
            (self.generation,) = db.execute("SELECT value FROM shelves WHERE shelf = 'meta'").fetchone()
        return self._sound

    def set_aside(self) -> None:
        self.close()
        self.damaged = True
        self._sound = False
        self.generation = -1
        names = (self.path.with_name(f"{self.path.name}.damaged-{n}") for n in count(1))
        aside = next(name for name in names if not name.exists())
        for ending in ("-wal", ""):
            if (path := Path(f"{self.path}{ending}")).exists():
                path.rename(f"{aside}{ending}")
        log.warning("%s was damaged, and is set aside as %s", self.path, aside.name)

    def write(self, writes: Writes, generation: int) -> None:
        with self._connected() as db:
            db.execute("BEGIN")
            db.executemany(DELETE, [key for key, value in writes.items() if value is None])
            db.executemany(PUT, [(*key, value) for key, value in writes.items() if value is not None])
            if generation != self.generation:
                db.execute(PUT, ("meta", "generation", generation))
        self.generation = generation

    def copy_from(self, other: "Copy") -> None:
        db = self._connected()
        assert other.connection
        other.connection.backup(db)
        db.execute("DELETE FROM shelves WHERE shelf IN (?, ?)", BULKY)
        self.generation = other.generation

    def _connected(self) -> sqlite3.Connection:
        if not self._writable:
            if self.connection and not os.access(self.path, os.W_OK):  # far cheaper than opening it again
                raise PermissionError(f"{self.path} is read-only")
            self.open()
        assert self.connection
        return self.connection

    def close(self) -> None:
        if self.connection:
            with suppress(sqlite3.Error):
                self.connection.close()
        self.connection = None
        self._writable = False


class Database:
    def __init__(self, folder: Path) -> None:
        self.problem: str | None = None  # why commits are failing
        self.loss: str | None = None  # what damage has cost
        self.urgent = False  # something is waiting that must be kept before its input is acknowledged
        self._writes: Writes = {}
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            if error.errno not in DISK_ERRNOS:  # the folder was badly chosen
                raise
        self._main = Copy(folder / "state.db")
        self._spare = Copy(folder / "spare.db")
        for copy in (self._main, self._spare):
            try:
                copy.open()
            except TROUBLE as error:
                self.problem = str(error)
        self._recover()

    def _recover(self) -> None:
        main = self._main
        spare = self._spare
        if spare.generation > max(main.generation, 0):
            main.damaged = True  # even if only its log was cut short, which SQLite does not report
            try:
                main.copy_from(spare)
            except TROUBLE:
                self._main, self._spare = spare, main
        if main.damaged:
            self.loss = (
                ALL_LOST
                if spare.damaged
                else "the state was damaged; alarms were restored from the spare, but undelivered values, "
                "the journal's readings and baselines learnt live may be lost"
            )
            log.warning("%s", self.loss)
        main.damaged = spare.damaged = False

    def put(self, shelf: str, key: RowKey, value: bytes, urgent: bool = False) -> None:
        self._writes[shelf, key] = value
        self.urgent |= urgent

    def delete(self, shelf: str, key: RowKey, urgent: bool = False) -> None:
        if self._writes.pop((shelf, key), None) is None or self.get(shelf, key) is not None:
            self._writes[shelf, key] = None
            self.urgent |= urgent

    def get(self, shelf: str, key: RowKey) -> bytes | None:
        if (shelf, key) in self._writes:
            return self._writes[shelf, key]
        rows = self._query("SELECT value FROM shelves WHERE shelf = ? AND key = ?", shelf, key)
        return rows[0][0] if rows else None

    def items(self, shelf: str) -> Iterator[tuple[RowKey, bytes]]:
        """In order of key, without holding all in memory."""
        return self._with_pending(shelf, self._committed(shelf), bytes)

    def sizes(self, shelf: str) -> list[tuple[int, int]]:
        rows = self._query("SELECT key, length(value) FROM shelves WHERE shelf = ? ORDER BY key", shelf)
        return list(self._with_pending(shelf, rows, len))

    def _committed(self, shelf: str) -> Iterator[tuple[RowKey, bytes]]:
        query = "SELECT key, value FROM shelves WHERE shelf = ? AND key > ? ORDER BY key LIMIT 200"
        last: RowKey = -1
        while rows := self._query(query, shelf, last):
            yield from rows
            last = rows[-1][0]

    def _with_pending(self, shelf: str, rows: Iterable[Any], column: Callable[[bytes], Any]) -> Iterator[Any]:
        """Committed rows as they will be after the next commit."""
        pending = {key: value for (on, key), value in self._writes.items() if on == shelf}
        new = [(key, column(value)) for key, value in pending.items() if value is not None]
        kept = (row for row in rows if row[0] not in pending)
        return heapq.merge(kept, sorted(new, key=_order), key=_order)

    def commit(self) -> None:
        urgent = self.urgent
        self.urgent = False
        if not self._writes:
            return
        main = self._main
        spare = self._spare
        in_step = spare.generation == main.generation
        try:
            main.write(self._writes, max(main.generation, 0) + urgent)
        except (*TROUBLE, TuyereError) as error:
            self.problem = str(error)
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                with suppress(*TROUBLE):
                    main.set_aside()
                    self._recover()
            return
        writes, self._writes = self._writes, {}
        self.problem = None
        if urgent:
            try:
                if in_step:
                    spare.write({k: v for k, v in writes.items() if k[0] not in BULKY}, main.generation)
                else:
                    spare.copy_from(main)
            except (*TROUBLE, TuyereError):
                spare.close()
                spare.generation = -1

    def close(self) -> None:
        self.commit()
        self._main.close()
        self._spare.close()

    def _query(self, query: str, *values: RowKey) -> list[Any]:
        try:
            return self._main.connection.execute(query, values).fetchall() if self._main.connection else []
        except sqlite3.Error as error:
            self.problem = str(error)
            return []


def _order(row: tuple[RowKey, object]) -> tuple[bool, RowKey]:
    """As in SQLite, which puts numbers before text."""
    return isinstance(row[0], str), row[0]
