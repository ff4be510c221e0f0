"""The service and its user, on a running system or on a mounted card."""

import os
import re
import subprocess
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from tuyere.errors import TuyereError
from tuyere.files import sync_folder, write_atomic

from .releases import ABOUT, Folder, is_private, read_json

NAME = "tuyere"
UNIT = f"{NAME}.service"
PLAIN_PATH = re.compile(r"/[\w./+-]*", re.ASCII)  # means nothing special in a unit file
SERIAL_GROUPS = ("dialout", "plugdev")  # OpenOCD's udev rules give FTDI adapters to the second
TEMPORARY = ("/tmp", "/var/tmp")


def check_path(path: str) -> str:
    if not PLAIN_PATH.fullmatch(path):
        raise TuyereError(f"for a service, write {path!r} from / and with only letters, digits and ./+-_")
    return path


class Systemd:
    """`root` is where the gateway's `/` is."""

    def __init__(self, root: Path, folder: Folder) -> None:
        self.root = root.absolute()
        self._folder = folder
        self.running = (self.root / "run/systemd/system").is_dir()
        self._unit = self.root / "etc/systemd/system" / UNIT

    def check(self) -> None:
        if not hasattr(os, "geteuid") or os.geteuid():
            raise TuyereError("installing the service needs root; use sudo, or give --no-service")
        if not (self.running if self.root == Path("/") else self._unit.parent.is_dir()):
            raise TuyereError(
                "the gateway has no systemd; give --no-service, and run `bin/tuyere start` yourself"
            )
        check_path(self._inside)

    @property
    def _inside(self) -> str:
        return f"/{self._folder.path.relative_to(self.root).as_posix()}"

    def _table(self, name: str) -> dict[str, list[str]]:
        lines = (self.root / "etc" / name).read_text(errors="replace").splitlines()
        rows = (line.split(":") for line in lines)
        return {row[0]: row for row in rows if len(row) > 3}

    def make_user(self) -> None:
        if NAME not in self._table("passwd") or NAME not in self._table("group"):
            _run("systemd-sysusers", f"--root={self.root}", "--inline", f'u {NAME} - "tuyere gateway agent"')

    def identity(self, release: Path) -> dict[str, Any]:
        """Of the service, as `subprocess` takes it."""
        groups = self._table("group")
        joined = [name for name, row in groups.items() if NAME in row[3].split(",")]
        extra = [int(groups[name][2]) for name in (*self._groups(release), *joined)]
        return {
            "user": int(self._table("passwd")[NAME][2]),
            "group": int(groups[NAME][2]),
            "extra_groups": extra,
        }

    def _groups(self, release: Path) -> list[str]:
        ports = [Path(port) for port in read_json(release / ABOUT)["ports"]]
        owners = {str(port.stat().st_gid) for port in ports if self.running and port.exists()} - {"0"}
        groups = self._table("group").items() if ports else ()
        return [name for name, row in groups if name in SERIAL_GROUPS or row[2] in owners]

    def set_permissions(self, release: Path) -> None:
        """The service reads its release and writes its state. Root owns all code, because root runs some."""
        identity = self.identity(release)
        folder = self._folder
        for path in (folder.path, folder.releases, release, folder.launcher.parent):
            os.chown(path, 0, 0)
        if folder.launcher.exists():
            os.chown(folder.launcher, 0, 0)
        for path in release.rglob("*"):
            private = is_private(path.relative_to(release).as_posix())
            os.chown(path, 0, identity["group"] if private else 0, follow_symlinks=False)
            if private:
                path.chmod(0o750 if path.is_dir() else 0o640)
        folder.state.mkdir(0o700, exist_ok=True)
        if folder.state.stat().st_uid != identity["user"]:
            for path in (*folder.state.rglob("*"), folder.state):
                os.chown(path, identity["user"], identity["group"], follow_symlinks=False)

    def unit_text(self, release: Path) -> str:
        about = read_json(release / ABOUT)
        folder = check_path(self._inside)
        named = [folder, *about["ports"], *about.get("reads", ()), *about["writes"]]
        shared = any(Path(path).is_relative_to(top) for path in named for top in TEMPORARY)
        writable = [f"-{check_path(path)}" for path in (*about["writes"], *(TEMPORARY if shared else ()))]
        return Template(files(__package__).joinpath(UNIT).read_text("utf-8")).substitute(
            folder=folder,
            groups=" ".join(self._groups(release)),
            capabilities="CAP_NET_BIND_SERVICE" if about["low_ports"] else "",
            writable=" ".join([f"{folder}/state", *writable]),
            private_tmp="no" if shared else "yes",
        )

    def enable(self, release: Path) -> None:
        write_atomic(self._unit, self.unit_text(release).encode())
        wanted = self._unit.with_name("multi-user.target.wants") / UNIT
        if not wanted.is_symlink():
            wanted.parent.mkdir(exist_ok=True)
            wanted.symlink_to(f"../{UNIT}")
            sync_folder(wanted.parent)
        if self.running:
            _run("systemctl", "daemon-reload")

    def restart(self) -> None:
        _run("systemctl", "restart", "--no-block", UNIT)

    def last_error(self) -> str:
        """Why the agent last refused to start, if it said."""
        try:
            log = _run("journalctl", f"--unit={UNIT}", "--output=cat", "--lines=30", "--since=-10min")
        except TuyereError:
            return ""
        return "".join(re.findall(r"^tuyere: (.*)", log, re.MULTILINE)[-1:])

    def health(self) -> dict[str, Any]:
        """As the running agent last wrote it."""
        try:
            return dict(read_json(self.root / "run" / NAME / "health.json"))
        except (OSError, ValueError):
            return {"release": "", "ticks": 0, "problems": {}}


def _run(*command: str) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    except FileNotFoundError:
        raise TuyereError(f"the service needs {command[0]}; install systemd, or give --no-service") from None
    if done.returncode:
        raise TuyereError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
