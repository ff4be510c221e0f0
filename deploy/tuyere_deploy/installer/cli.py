"""Installs this archive, or looks after the folder that it was installed in.

examples:
  sudo python3 gateway.pyz
  sudo /opt/tuyere/bin/tuyere gateway back
"""

import argparse
import json
import logging
import os
import signal
import sys
from pathlib import Path

from tuyere.errors import TuyereError

from . import health_check, steps
from .releases import Archive, Folder, in_use
from .systemd import Systemd

DEFAULT_FOLDER = "/opt/tuyere"


def _status(folder: Folder) -> dict[str, object]:
    pointer = folder.pointer
    running = [release.name for release in sorted(folder.releases.iterdir()) if in_use(release)]
    return {
        "current": pointer.name,
        "previous": pointer.previous or None,
        "running": running[0] if running else None,
        "on_trial": pointer.on_trial,
        "failure": pointer.failure or None,
    }


def main(origin: Path, words: list[str]) -> int:
    """`origin` is the archive, or the release that was unpacked from one."""
    packed = origin.is_file()
    parser = argparse.ArgumentParser(
        origin.name if packed else "tuyere gateway",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    if packed:
        add("--folder", type=Path, default=DEFAULT_FOLDER, help=f"default: {DEFAULT_FOLDER}")
        add("--no-service", action="store_true", help="only lay the files, which needs no root")
    else:
        choices = ("status", "enable", "back", "begin", "judge")
        add("action", choices=choices, help="the last two are systemd's")
    add("--root", type=Path, default="/", help="where the gateway's / is, if not here")
    arguments = parser.parse_args(words)
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    logging.raiseExceptions = False  # these two let us finish when the ssh connection is lost
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.umask(0o022)  # the unit's own would hide from the service what its hooks write
    folder = Folder(arguments.folder if packed else origin.parent.parent)
    systemd = Systemd(arguments.root, folder)
    try:
        if packed:
            archive = Archive(origin)
            service = not arguments.no_service and archive.has_settings
            steps.install(archive, folder, systemd if service else None, here=True)
            logging.info("Release %s is current in %s", folder.pointer.name, folder.path)
        elif arguments.action == "status":
            print(json.dumps(_status(folder), indent=2))
        elif arguments.action == "back":
            steps.go_back(folder, systemd if folder.pointer.service else None)
        else:
            actions = {"enable": steps.enable, "begin": health_check.begin, "judge": health_check.judge}
            actions[arguments.action](folder, systemd)
    except (TuyereError, OSError) as error:
        print(f"tuyere: {error}", file=sys.stderr)
        return 1
    return 0
