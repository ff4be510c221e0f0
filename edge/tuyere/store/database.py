"""Two SQLite files of keyed shelves. The spare repeats every commit that concerns an alarm.

Writes gather in memory until a commit succeeds, so a full disk stops nothing but the keeping.
"""

import logging
import sqlite3
from collections.abc import Iterator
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

RowKey = str | int
Writes = dict[tuple[str, RowKey], bytes | None]  # None deletes


class Copy:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.connection: sqlite3.Connection | None = None
        self.generation = -1  # the number of commits about alarms that it holds
        self.damaged = False

    def open(self) -> None:
        try:
            self._open()
        except sqlite3.DatabaseError as error:
            self.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise TuyereError(
                    f"another agent is using {self.path.parent}; give this one its own --name or --state"
                ) from None
            if error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                raise
            if error.sqlite_errorname.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM")):
                raise TuyereError(
                    f"cannot write {self.path}; check its rights, or give another --state"
                ) from None
            self.set_aside()
            self._open()

    def _open(self) -> None:
        log_file = self.path.with_name(self.path.name + "-wal")
        if log_file.exists():  # SQLite would pass over a wrecked log in silence
            with log_file.open("rb") as file:
                if file.read(4) not in LOG_HEADS:
                    self.set_aside()
        if self.path.exists() and not self.path.stat().st_size:
            self.set_aside()
        self.connection = db = sqlite3.connect(self.path, timeout=0.5, isolation_level=None)
        db.executescript(PRAGMAS)
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise TuyereError(f"{self.path} was written by a newer tuyere; upgrade, or give another --state")
        if not version:
            db.executescript(SCHEMA)
        if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            self.set_aside()
            self._open()
            return
        (self.generation,) = db.execute("SELECT value FROM shelves WHERE shelf = 'meta'").fetchone()

    def set_aside(self) -> None:
        self.close()
        names = (self.path.with_name(f"{self.path.name}.damaged-{n}") for n in count(1))
        aside = next(name for name in names if not name.exists())
        for ending in ("-wal", ""):
            with suppress(FileNotFoundError):
                Path(f"{self.path}{ending}").rename(f"{aside}{ending}")
        log.warning("%s was damaged, and is set aside as %s", self.path, aside.name)
        self.damaged = True
        self.generation = -1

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
        if self.connection is None:
            self.open()
        assert self.connection
        return self.connection

    def close(self) -> None:
        if self.connection:
            with suppress(sqlite3.Error):
                self.connection.close()
        self.connection = None


class Database:
    def __init__(self, folder: Path) -> None:
        self.problem: str | None = None  # why commits are failing
        self.loss: str | None = None  # what damage has cost
        self.urgent = False  # something is waiting that must be kept before its input is acknowledged
        self._writes: Writes = {}
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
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
                "the state and its spare were damaged: alarms, undelivered messages and baselines are lost"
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
        """Of those committed, in order of key, without holding all in memory."""
        query = "SELECT key, value FROM shelves WHERE shelf = ? AND key > ? ORDER BY key LIMIT 200"
        last: RowKey = -1  # SQLite puts numbers before text
        while rows := self._query(query, shelf, last):
            yield from rows
            last = rows[-1][0]

    def sizes(self, shelf: str) -> list[tuple[int, int]]:
        return self._query("SELECT key, length(value) FROM shelves WHERE shelf = ? ORDER BY key", shelf)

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
