"""A release as one archive, which Python can run to install it."""

import io
import json
import time
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import tuyere
from tuyere_deploy.bundle import Bundle
from tuyere_deploy.installer.checks import OLDEST_GLIBC, numbers
from tuyere_deploy.installer.releases import ABOUT, CONTENTS, FORMAT
from tuyere_deploy.target import Target
from tuyere_deploy.wheels import OPTIONAL, Library
from tuyere_trainer.export.native import LIBRARY, kernel_library

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Release:
    target: Target
    bundle: Bundle
    libraries: list[Library]
    trusted_keys: list[str]
    replace: bool = False  # it may drop settings that the gateway has

    def pack(self, compress: bool) -> bytes:
        """In memory, since settings hold passwords."""
        file = io.BytesIO()
        contents = {}
        method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
            for name, content in self._files():
                archive.writestr(name, content)
                contents[name] = sha256(content).hexdigest()
            archive.writestr(CONTENTS, json.dumps(contents))
            archive.writestr(ABOUT, json.dumps(self._about(), indent=2))
        return file.getvalue()

    def _files(self) -> Iterator[tuple[str, bytes]]:
        yield "__main__.py", (HERE / "installer/entry.py").read_bytes()
        yield "selftest.py", (HERE / "selftest.py").read_bytes()
        yield LIBRARY, kernel_library(self.target.arch)
        yield from _package(HERE / "installer", "installer")
        yield from _package(Path(tuyere.__file__).parent, "lib/tuyere")
        yield from self.bundle.files.items()
        for library in self.libraries:
            yield from ((f"lib/{name}", content) for name, content in library.files())

    def _about(self) -> dict[str, object]:
        glibc_minor = max(numbers(OLDEST_GLIBC)[1], *(library.glibc_minor for library in self.libraries))
        return {
            "format": FORMAT,
            "version": tuyere.__version__,
            "flashed": time.time_ns() // 10**6,
            "arch": self.target.arch,
            "python": self.target.python,
            "glibc": f"2.{glibc_minor}",
            "libraries": {library.name: library.version for library in self.libraries},
            "modules": [OPTIONAL[name] for name in sorted(self.bundle.libraries)],
            "trusted_keys": self.trusted_keys,
            "ports": self.bundle.ports,
            "reads": self.bundle.reads,
            "writes": self.bundle.writes,
            "low_ports": self.bundle.low_ports,
            "has_config": self.bundle.has_config,
            "by_flags": self.bundle.by_flags,
            "replace": self.replace,
        }


def _package(folder: Path, name: str) -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.parent.name != "__pycache__" and not path.name.startswith("."):
            yield f"{name}/{path.relative_to(folder).as_posix()}", path.read_bytes()
