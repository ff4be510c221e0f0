"""Facts about a gateway. This file is also sent alone to whichever Python 3 the gateway has."""

from __future__ import annotations

import json
import os
import platform
import shutil
import sys
from pathlib import Path
from typing import Any


def survey_folder(folder: Path) -> dict[str, Any]:
    there = next(each for each in (folder, *folder.parents) if each.exists())
    return {"free": shutil.disk_usage(there).free, "writable": there.is_dir() and os.access(there, os.W_OK)}


def survey(folder: str, ports: list[str]) -> dict[str, Any]:
    library, version = platform.libc_ver()
    machine = platform.machine()
    if sys.maxsize < 2**32:  # 32-bit Raspberry Pi OS runs on a 64-bit kernel, which calls itself aarch64
        machine = {"aarch64": "armhf", "x86_64": "i686"}.get(machine, machine)
    return {
        "system": platform.system(),
        "machine": machine,
        "python": "{}.{}".format(*sys.version_info),
        "glibc": version if library == "glibc" else None,
        "root": hasattr(os, "geteuid") and os.geteuid() == 0,
        "sudo": bool(shutil.which("sudo")),
        "systemd": Path("/run/systemd/system").is_dir(),
        "ports": {port: _survey_port(Path(port)) for port in ports},
        **survey_folder(Path(folder).absolute()),
    }


def _survey_port(port: Path) -> dict[str, Any] | None:
    if not port.exists():
        return None
    facts = port.stat()
    shared = facts.st_mode & 0o006 == 0o006 or (facts.st_mode & 0o060 == 0o060 and facts.st_gid != 0)
    return {"ours": os.access(port, os.R_OK | os.W_OK), "shared": shared}


if __name__ == "__main__":
    print(json.dumps(survey(sys.argv[1], sys.argv[2:])))
