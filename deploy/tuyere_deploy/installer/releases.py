"""A gateway's folder: releases side by side, and one small file that says which of them runs.

`current` is a file and no link, so that any file system can hold it, and one rename changes all it says.
"""

import hashlib
import json
import os
import re
import shutil
import stat
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

from tuyere.errors import TuyereError
from tuyere.files import write_atomic

FORMAT = 1
ABOUT = "release.json"
CONTENTS = "contents.json"
SETTINGS = "settings/gateway.toml"
MAX_FILES = 50_000
MAX_BYTES = 2 * 2**30
RELEASE_NAME = re.compile(r"\d{8}-\d{6}(-\d+)?")
SAFE_NAME = re.compile(r"(?!\.{1,2}$)[^\\:\x00-\x1f]+")


@dataclass(frozen=True)
class Pointer:
    name: str = ""
    previous: str = ""
    service: bool = False
    on_trial: bool = False  # until it passes the health test
    starts: int = 0  # while on trial
    working: list[str] = field(default_factory=list)  # the parts that worked under the previous release
    failure: str = ""  # why the last release to be tried does not run


def is_private(name: str) -> bool:
    """Settings may hold passwords, and the list of contents holds their hashes."""
    return name == CONTENTS or name.partition("/")[0] == "settings"


def sync() -> None:
    """Once for all files: a card takes minutes to do so for each of a thousand."""
    if hasattr(os, "sync"):  # not on Windows
        os.sync()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def first_damaged(release: Path) -> str | None:
    """The first file that is not as it was packed."""
    name = CONTENTS
    try:
        for name, digest in read_json(release / CONTENTS).items():
            with (release / name).open("rb") as file:
                if hasattr(os, "posix_fadvise"):  # read the card, and not the memory of what was written
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                    return str(name)
    except (OSError, ValueError):
        return name
    return None


class Archive:
    def __init__(self, file: Path | IO[bytes]) -> None:
        with self._reading():
            self.zip = zipfile.ZipFile(file)
            self.about: dict[str, Any] = json.loads(self.zip.read(ABOUT))
            if self.about["format"] != FORMAT:
                raise TuyereError(f"the archive has format {self.about['format']}; make it again")
            members = self.zip.infolist()
            self.size = sum(member.file_size for member in members)
            if len(members) > MAX_FILES or self.size > MAX_BYTES:
                raise TuyereError(f"the archive is over {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB")
            self.contents: dict[str, str] = json.loads(self.zip.read(CONTENTS))
            self.has_settings = SETTINGS in self.contents
            self.settings = self.zip.read(SETTINGS).decode() if self.has_settings else ""
        self._changed: dict[str, bytes] = {}
        for member in members:
            name = member.filename
            if not all(map(SAFE_NAME.fullmatch, name.split("/"))) or stat.S_ISLNK(member.external_attr >> 16):
                raise TuyereError(
                    f"the archive's {name!r} could lie outside its folder; make the archive again"
                )
        if sorted(member.filename for member in members) != sorted([*self.contents, ABOUT, CONTENTS]):
            raise TuyereError("the archive does not hold the files that it lists; make it again")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, FileNotFoundError) as error:
            raise TuyereError(f"the archive is damaged or cut short ({error}); copy it again") from None

    def set_settings(self, text: str) -> None:
        """In place of those that were packed."""
        self.settings = text
        self.contents[SETTINGS] = hashlib.sha256(text.encode()).hexdigest()
        self._changed = {SETTINGS: text.encode(), CONTENTS: json.dumps(self.contents).encode()}

    def unpack(self, release: Path) -> None:
        release.mkdir(parents=True)
        (release / "settings").mkdir(0o700)
        with self._reading():
            for name in self.zip.namelist():
                (release / name).parent.mkdir(parents=True, exist_ok=True)
                (release / name).touch(0o600 if is_private(name) else 0o644)
                with self.zip.open(name) as content, (release / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
        for name, changed in self._changed.items():
            (release / name).write_bytes(changed)

    def is_in(self, release: Path) -> bool:
        try:
            return bool(
                read_json(release / CONTENTS) == self.contents
                and read_json(release / ABOUT) | {"flashed": 0} == self.about | {"flashed": 0}
                and not first_damaged(release)
            )
        except (OSError, ValueError):
            return False


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.releases = self.path / "releases"
        self.state = self.path / "state"
        self.launcher = self.path / "bin/tuyere"

    @property
    def pointer(self) -> Pointer:
        try:
            name, _, details = (self.path / "current").read_text("utf-8").partition("\n")
            said = json.loads(details)  # perhaps by a later release, which has more to say
            return Pointer(name, **{f.name: said[f.name] for f in fields(Pointer) if f.name in said})
        except (FileNotFoundError, ValueError, TypeError):  # a flash then mends it
            return Pointer()

    def point(self, pointer: Pointer) -> None:
        old = self.pointer
        if pointer.on_trial and not old.on_trial:
            write_atomic(self.path / "earlier", old.previous.encode())
        details = asdict(pointer)
        write_atomic(self.path / "current", f"{details.pop('name')}\n{json.dumps(details)}\n".encode())

    @property
    def earlier(self) -> str:
        """During a trial, the release that was the previous one, and is so again if the trial fails."""
        with suppress(OSError, ValueError):
            return (self.path / "earlier").read_text("utf-8")
        return ""

    def has_settings(self, name: str) -> bool:
        """Whether there is such a release, and it can run as a service."""
        return bool(name) and (self.releases / name / SETTINGS).exists()

    def new_name(self, flashed: int) -> str:
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(flashed / 1000))
        names = chain([stamp], (f"{stamp}-{number}" for number in count(2)))
        return next(name for name in names if not (self.releases / name).exists())

    def prune(self) -> None:
        """Removes releases that are out of date, that failed, or that a killed flash left."""
        pointer = self.pointer
        if not pointer.name and (self.path / "current").exists():  # damaged, so any of them may be wanted
            return
        wanted = pointer.name, pointer.previous, pointer.on_trial and self.earlier
        for release in self.releases.glob("*"):
            if RELEASE_NAME.fullmatch(release.name) and release.name not in wanted and not in_use(release):
                shutil.rmtree(release, ignore_errors=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Against a second flash. The system lets go if we are killed."""
        lock = self.path / ".lock"
        for name in ("releases", "current", "bin/tuyere"):
            if (self.path / name).exists() and not lock.exists():
                raise TuyereError(f"{self.path} has a `{name}` that no flash made; choose another folder")
        mask = os.umask(0o022)  # the service's user must be able to read the release
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with lock.open("a") as file:
                if not _lock(file.fileno()):
                    raise TuyereError(f"another flash is at work in {self.path}; wait for it")
                yield
        finally:
            os.umask(mask)


def in_use(release: Path) -> bool:
    """Whatever runs from a release holds a lock on its folder."""
    with suppress(OSError):
        handle = os.open(release, os.O_RDONLY)
        try:
            return not _lock(handle)
        finally:
            os.close(handle)
    return False


def _lock(handle: int) -> bool:
    if os.name == "posix":
        import fcntl

        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True
