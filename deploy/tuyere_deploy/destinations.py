"""Where a release can go: a folder, a mounted card, a gateway over ssh, or an archive to carry.

Each has a `name`, and `service` says whether it gets a systemd unit. `target` looks at the gateway, if it
can, refuses one that will not do, and changes nothing. `install` and `go_back` change its release.
"""

import io
import json
import logging
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from tuyere.errors import TuyereError
from tuyere.files import write_atomic
from tuyere_deploy.installer import steps, survey
from tuyere_deploy.installer.checks import check_ports, check_room, check_system
from tuyere_deploy.installer.cli import DEFAULT_FOLDER
from tuyere_deploy.installer.releases import Archive, Folder
from tuyere_deploy.installer.systemd import Systemd, check_path
from tuyere_deploy.release import Release
from tuyere_deploy.target import Target
from tuyere_trainer.export.native import PROCESSORS, architecture

log = logging.getLogger(__name__)

ELF_MACHINES = {3: "i686", 40: "armhf", 62: "x86_64", 183: "aarch64"}
ADDRESS = re.compile(r"(\w[\w.-]*)@(?:(\w[\w.-]*)|\[([\da-fA-F:.]+)\])(?::([^\x00-\x1f]+))?", re.ASCII)
NO_CONNECTION = 255
NO_PROGRAM = 127
# /var/tmp, because /tmp may be a small part of the memory.
RECEIVE = (
    'file=$(mktemp "${TMPDIR:-/var/tmp}/tuyere.XXXXXX") && cat >"$file" && [ "$(wc -c <"$file")" -eq "$1" ] '
    '&& echo "$file" || { rm -f "$file"; exit 1; }'
)
RUN_AND_REMOVE = 'trap : HUP; file=$1; shift; "$@"; status=$?; rm -f "$file"; exit $status'


def target_of(facts: dict[str, Any], arch: str | None, python: str | None) -> Target:
    """Of a gateway that we can see."""
    found = architecture(facts["machine"])
    check_system(facts)
    if (arch and architecture(arch) != found) or python not in (None, facts["python"]):
        raise TuyereError(
            f"the gateway is {found} with Python {facts['python']}; leave out --arch and --python"
        )
    return Target(found, facts["python"], facts["glibc"])


def chosen_target(arch: str | None, python: str | None) -> Target:
    """Of one that we cannot see: by default, a Raspberry Pi with Debian 12."""
    return Target(architecture(arch or Target.arch), python or Target.python)


class ArchiveFile:
    """One file to carry to a gateway on a USB stick."""

    def __init__(self, path: Path, service: bool | None) -> None:
        self._path = path
        self.name = str(path)
        self.service = service is not False

    def target(self, arch: str | None, python: str | None, ports: list[str]) -> Target:
        if not self._path.parent.is_dir():
            raise TuyereError(f"there is no folder {self._path.parent}; make it")
        return chosen_target(arch, python)

    def install(self, release: Release) -> None:
        content = release.pack(compress=True)
        write_atomic(self._path, content, 0o600)
        how = "sudo python3 {}" if self.service else "python3 {} --no-service --folder DIR"
        log.info("Wrote %s (%.0f MB), which is only for %s", self._path, len(content) / 1e6, release.target)
        log.info("On the gateway, run: %s", how.format(self._path.name))

    def go_back(self) -> None:
        raise TuyereError("an archive has one release; on the gateway, run `bin/tuyere gateway back`")


class LocalFolder:
    """It may lie on a gateway's mounted card. `service` is None to have one only there."""

    def __init__(self, path: Path, service: bool | None) -> None:
        path = path.resolve()
        self._card = next((each for each in (path, *path.parents)[:-1] if _is_system(each)), None)
        self._folder = Folder(path / DEFAULT_FOLDER.lstrip("/") if path == self._card else path)
        self._systemd = Systemd(self._card or Path("/"), self._folder)
        self.name = str(self._folder.path)
        self.service = bool(self._card) if service is None else service
        self._here = False

    def target(self, arch: str | None, python: str | None, ports: list[str]) -> Target:
        facts = survey.survey(self.name, ports)
        if not facts["writable"]:
            raise TuyereError(f"{self.name} is no folder that you may write in; choose another, or use sudo")
        if all((self._folder.path / name).is_file() for name in ("cmdline.txt", "config.txt")):
            raise TuyereError(
                f"{self.name} is a card's boot partition; give its root partition, or use FILE.pyz"
            )
        check_room(facts, 0)
        if self.service:
            self._systemd.check()
        if self._card:
            return target_of(survey_card(self._card), arch, python)
        self._here = (
            bool(facts["system"] == "Linux" and facts["glibc"] and facts["machine"] in PROCESSORS)
            and architecture(arch or facts["machine"]) == facts["machine"]
            and python in (None, facts["python"])
        )
        if self._here or self.service:
            return target_of(facts, arch, python)
        own_arch = facts["machine"] if facts["system"] == "Linux" else None
        return chosen_target(arch or own_arch, python)

    def install(self, release: Release) -> None:
        archive = Archive(io.BytesIO(release.pack(compress=False)))
        steps.install(archive, self._folder, self._systemd if self.service else None, self._here)
        if not self._here:
            log.info(
                "This machine cannot run the release, so the gateway tries its known answers as it starts"
            )
        log.info("Release %s is current; its command is %s", self._folder.pointer.name, self._folder.launcher)

    def go_back(self) -> None:
        steps.go_back(self._folder, self._systemd if self._folder.pointer.service else None)


def _is_system(folder: Path) -> bool:
    return (folder / "usr/lib/os-release").is_file() and (folder / "etc/passwd").is_file()


def survey_card(root: Path) -> dict[str, Any]:
    """What `survey` would say there, read from its files."""
    python = root / "usr/bin/python3"
    version = re.fullmatch(r"python(3\.\d+)", python.readlink().name) if python.is_symlink() else None
    if not version:
        raise TuyereError(
            f"the system in {root} has no /usr/bin/python3; use an image with Python 3.11 or later"
        )
    with python.with_name(version[0]).open("rb") as program:
        machine = int.from_bytes(program.read(20)[18:], "little")
    patterns = ("lib*/libc.so.6", "lib*/*/libc.so.6", "usr/lib*/libc.so.6", "usr/lib*/*/libc.so.6")
    libc = next((path.read_bytes() for pattern in patterns for path in root.glob(pattern)), b"")
    minors = [int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)", libc)]
    return {
        "system": "Linux",
        "machine": ELF_MACHINES.get(machine, f"ELF machine {machine}"),
        "python": version[1],
        "glibc": f"2.{max(minors)}" if minors else None,
    }


class OverSsh:
    """A gateway that the system's own ssh can reach, with the user's keys, settings and known hosts."""

    def __init__(self, address: str, service: bool | None, options: list[str]) -> None:
        parts = ADDRESS.fullmatch(address)
        if not parts:
            raise TuyereError(f"write a gateway as USER@HOST or USER@HOST:FOLDER, not {address!r}")
        self._login = f"{parts[1]}@{parts[2] or parts[3]}"
        self._options = options
        folder = (parts[4] or DEFAULT_FOLDER).removeprefix("~/")
        self._folder = folder if folder.startswith("/") else f"./{folder}"
        self.name = f"{self._login}:{self._folder}"
        self.service = service is not False
        self._python = "python3"
        self._sudo = ["sudo"]

    def _ssh(self, *words: str, feed: bytes | None = None) -> bytes:
        """Each word reaches the gateway as it is. With no `feed`, sudo may ask for its password."""
        asking = not feed and sys.stdin.isatty()
        flags = *self._options, "-t" if asking else "-T", "-o", "ServerAliveInterval=15"
        try:
            done = subprocess.run(
                ["ssh", *flags, "--", self._login, shlex.join(words)],
                input=None if asking else feed or b"",  # or ssh eats the list that a shell's loop is reading
                stdout=subprocess.PIPE if feed else None,
            )
        except FileNotFoundError:
            raise TuyereError("there is no ssh on this machine; install OpenSSH's client") from None
        if done.returncode == NO_CONNECTION:
            raise TuyereError(f"ssh to {self._login} failed; mend that and flash again, which is always safe")
        if done.returncode == NO_PROGRAM:
            raise TuyereError(f"{self._login} has no {words[0]}; install it there")
        if done.returncode:
            raise TuyereError(f"the flash of {self._login} did not succeed, for the reason above")
        return (done.stdout or b"").strip().rpartition(b"\n")[2]  # a login script may print too

    def _survey(self, ports: list[str]) -> dict[str, Any]:
        script = Path(survey.__file__).read_bytes()
        answer = self._ssh(self._python, "-I", "-", self._folder, *ports, feed=script)
        try:
            facts: dict[str, Any] = json.loads(answer)
        except ValueError:
            raise TuyereError(f"{self._login} did not run our check; its login must give a shell") from None
        self._sudo = ["sudo"] if self.service and not facts["root"] else []
        return facts

    def target(self, arch: str | None, python: str | None, ports: list[str]) -> Target:
        self._python = f"python{Target(python=python).python}" if python else "python3"
        facts = self._survey(ports)
        target = target_of(facts, arch, python)
        check_room(facts, 0)
        check_ports(facts, self.service)
        if self.service:
            check_path(self._folder)
            if not facts["systemd"]:
                raise TuyereError(f"{self._login} does not run systemd; give --no-service")
            if self._sudo and not facts["sudo"]:
                raise TuyereError(f"the service needs root, and {self._login} has no sudo; log in as root")
        elif not facts["writable"]:
            raise TuyereError(
                f"{self.name} cannot be written; name a folder of the user's, as in USER@HOST:tuyere"
            )
        return target

    def install(self, release: Release) -> None:
        archive = release.pack(compress=True)
        log.info("Sending %.0f MB to %s", len(archive) / 1e6, self._login)
        sent = self._ssh("sh", "-c", RECEIVE, "sh", str(len(archive)), feed=archive).decode()
        flags = [f"--folder={self._folder}", *([] if self.service else ["--no-service"])]
        self._ssh("sh", "-c", RUN_AND_REMOVE, "sh", sent, *self._sudo, self._python, "-I", sent, *flags)

    def go_back(self) -> None:
        self._survey([])
        self._ssh(*self._sudo, "sh", f"{self._folder}/bin/tuyere", "gateway", "back")


Destination = ArchiveFile | LocalFolder | OverSsh
