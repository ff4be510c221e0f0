"""One file to carry to a gateway on a USB stick."""

import logging
import os
import tempfile
from pathlib import Path

from tuyere.errors import TuyereError
from tuyere_deploy.destinations.destination import Destination, chosen_target
from tuyere_deploy.packing import Release
from tuyere_deploy.target import Target

log = logging.getLogger(__name__)


class ArchiveFile(Destination):
    def __init__(self, path: Path, service: bool | None) -> None:
        self._path, self.service = path, service is not False

    def __str__(self) -> str:
        return str(self._path)

    def target(self, arch: str | None, python: str | None, ports: list[str]) -> Target:
        if not self._path.parent.is_dir():
            raise TuyereError(f"there is no folder {self._path.parent}; make it")
        return chosen_target(arch, python)

    def install(self, release: Release) -> None:
        with tempfile.TemporaryDirectory(dir=self._path.parent) as scratch:
            release.pack(draft := Path(scratch, self._path.name), compress=True)
            with draft.open("ab") as file:
                os.fsync(file.fileno())
            draft.replace(self._path)
        how = "sudo python3 {}" if self.service else "python3 {} --no-service --folder DIR"
        size = self._path.stat().st_size / 1e6
        log.info("Wrote %s (%.0f MB). On the gateway, run: %s", self._path, size, how.format(self._path.name))

    def go_back(self) -> None:
        raise TuyereError("an archive has one release; on the gateway, run `bin/tuyere gateway back`")
