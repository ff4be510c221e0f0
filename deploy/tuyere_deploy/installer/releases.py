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
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

from . import RefusalError

FORMAT = 1
ABOUT, CONTENTS, SETTINGS = "release.json", "contents.json", "settings/gateway.toml"
MAX_FILES, MAX_BYTES = 50_000, 2 * 2**30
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


def write(path: Path, content: bytes | IO[bytes], mode: int = 0o644) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content) if isinstance(content, bytes) else shutil.copyfileobj(content, file)
        file.flush()
        os.fsync(file.fileno())


def replace(path: Path, content: bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write(draft := path.with_name(f".{path.name}.new"), content, mode)
    draft.replace(path)
    sync(path.parent)


def sync(folder: Path) -> None:
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def damage_in(release: Path) -> str | None:
    """The first file that is not as it was packed."""
    name = CONTENTS
    try:
        for name, digest in read_json(release / CONTENTS).items():
            if hashlib.sha256((release / name).read_bytes()).hexdigest() != digest:
                return str(name)
    except (OSError, ValueError):
        return name
    return None


class Archive:
    def __init__(self, path: Path) -> None:
        with self._reading():
            self.zip = zipfile.ZipFile(path)
            self.about: dict[str, Any] = json.loads(self.zip.read(ABOUT))
            if self.about["format"] != FORMAT:
                raise RefusalError(f"the archive has format {self.about['format']}; make it again")
            members = self.zip.infolist()
            self.size = sum(member.file_size for member in members)
            if len(members) > MAX_FILES or self.size > MAX_BYTES:
                raise RefusalError(f"the archive is over {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB")
            self.contents: dict[str, str] = json.loads(self.zip.read(CONTENTS))
        for member in members:
            name = member.filename
            if not all(map(SAFE_NAME.fullmatch, name.split("/"))) or stat.S_ISLNK(member.external_attr >> 16):
                raise RefusalError(
                    f"the archive's {name!r} could lie outside its folder; make the archive again"
                )
        if sorted(member.filename for member in members) != sorted([*self.contents, ABOUT, CONTENTS]):
            raise RefusalError("the archive does not hold the files that it lists; make it again")

    @property
    def has_settings(self) -> bool:
        return SETTINGS in self.contents

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, FileNotFoundError) as error:
            raise RefusalError(f"the archive is damaged or cut short ({error}); copy it again") from None

    def unpack(self, release: Path) -> None:
        release.mkdir(parents=True)
        (release / "settings").mkdir(0o700)
        with self._reading():
            for name in self.zip.namelist():
                (release / name).parent.mkdir(parents=True, exist_ok=True)
                with self.zip.open(name) as content:
                    write(release / name, content, 0o600 if is_private(name) else 0o644)
        for folder, _, _ in os.walk(release):
            sync(Path(folder))
        sync(release.parent)

    def is_in(self, release: Path) -> bool:
        if damage_in(release) or read_json(release / CONTENTS) != self.contents:
            return False
        try:
            return bool(read_json(release / ABOUT) | {"flashed": 0} == self.about | {"flashed": 0})
        except (OSError, ValueError):
            return False


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.releases, self.state = self.path / "releases", self.path / "state"

    @property
    def pointer(self) -> Pointer:
        try:
            name, _, details = (self.path / "current").read_text("utf-8").partition("\n")
            return Pointer(name, **json.loads(details))
        except (FileNotFoundError, ValueError):  # a flash then mends it
            return Pointer()

    def point(self, pointer: Pointer) -> None:
        details = asdict(pointer)
        replace(self.path / "current", f"{details.pop('name')}\n{json.dumps(details)}\n".encode())

    def new_name(self, flashed: int) -> str:
        stamp = name = time.strftime("%Y%m%d-%H%M%S", time.gmtime(flashed / 1000))
        number = 1
        while (self.releases / name).exists():
            name = f"{stamp}-{(number := number + 1)}"
        return name

    def remove_all_but(self, *names: str) -> None:
        for release in self.releases.glob("*"):
            if release.name not in names:
                shutil.rmtree(release)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Against a second flash. The system lets go if we are killed."""
        mask = os.umask(0o022)  # the service's user must be able to read the release
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self.path / ".lock"
            if not lock.exists() and any((self.path / name).exists() for name in ("releases", "current")):
                raise RefusalError(
                    f"{self.path} has `releases` or `current` that are not ours; choose another folder"
                )
            with lock.open("a") as file:
                if os.name == "posix":
                    import fcntl

                    try:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        raise RefusalError(f"another flash is at work in {self.path}; wait for it") from None
                yield
        finally:
            os.umask(mask)
