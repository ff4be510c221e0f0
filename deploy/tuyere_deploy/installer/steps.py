"""The steps of a flash. Until the switch nothing that runs is touched, and the switch is one rename."""

import logging
import os
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from tuyere.errors import TuyereError
from tuyere.files import write_atomic

from . import earlier_settings
from .checks import check_ports, check_room, check_system
from .health_check import MAX_STARTS, run_selftest
from .releases import ABOUT, Archive, Folder, Pointer, first_damaged, in_use, read_json, sync
from .survey import survey, survey_folder
from .systemd import Systemd

log = logging.getLogger(__name__)

VERDICT_SECONDS = MAX_STARTS * 300 + 60  # the unit gives each start 300
STOCK_NAMES = ("raspberrypi", "localhost", "debian", "ubuntu")


def install(archive: Archive, folder: Folder, systemd: Systemd | None, here: bool) -> None:
    """`here` is whether this machine is the gateway, or can stand in for it."""
    if here:
        facts = survey(str(folder.path), archive.about["ports"])
        check_system(facts, archive.about)
        check_ports(facts, bool(systemd))
    _check_service(folder.pointer, systemd)
    if not archive.has_settings and folder.has_settings(folder.pointer.name):
        raise TuyereError(
            "the gateway runs with settings, and this flash has none; give --config, or use `tuyere push`"
        )
    with folder.locked():
        folder.prune()
        try:
            _install(archive, folder, systemd, here)
        finally:
            folder.prune()


def _install(archive: Archive, folder: Folder, systemd: Systemd | None, here: bool) -> None:
    notes = earlier_settings.compare(archive, folder)
    old = folder.pointer
    name = old.name if old.name and archive.is_in(folder.releases / old.name) else ""
    folder.launcher.parent.mkdir(exist_ok=True)
    if name:
        try:
            _test(folder.releases / name, systemd, here)
            log.info("Release %s is already there, and whole", name)
        except TuyereError:  # no digest covers its bytecode
            name = ""
    if not name:
        name = _unpack(archive, folder, here)
        _test(folder.releases / name, systemd, here)
    previous = old.previous if name == old.name or (old.on_trial and old.previous) else old.name
    launcher = files(__package__).joinpath("launcher.sh").read_text("utf-8")
    write_atomic(folder.launcher, launcher.encode(), 0o755)
    notes += _warnings(archive, folder, systemd)
    _switch(folder, systemd, name, previous)
    for note in notes:
        log.warning("%s", note)


def enable(folder: Folder, systemd: Systemd) -> None:
    """Make a service of a folder that was carried here."""
    systemd.check()
    with folder.locked():
        pointer = folder.pointer
        if not folder.has_settings(pointer.name):
            raise TuyereError("it has no settings to run with; flash it with --config")
        _switch(folder, systemd, pointer.name, pointer.previous)


def go_back(folder: Folder, systemd: Systemd | None) -> None:
    if not folder.pointer.previous:
        raise TuyereError(f"there is no earlier release in {folder.path}")
    _check_service(folder.pointer, systemd)
    with folder.locked():
        pointer = folder.pointer
        if damaged := first_damaged(folder.releases / pointer.previous):
            raise TuyereError(f"{damaged} of the earlier release is damaged; flash that release again")
        _switch(folder, systemd, pointer.previous, pointer.name)


def _check_service(pointer: Pointer, systemd: Systemd | None) -> None:
    if systemd:
        systemd.check()
    elif pointer.service:
        raise TuyereError("this folder runs as a service; give --service")


def _unpack(archive: Archive, folder: Folder, here: bool) -> str:
    check_room(survey_folder(folder.path), archive.size)
    release = folder.releases / folder.new_name(archive.about["flashed"])
    log.info("Copying release %s", release.name)
    archive.unpack(release)
    own_python = f"{os.path.realpath(sys.executable)}\n" if here else ""
    (release / "interpreters").write_bytes(f"{own_python}python{archive.about['python']}\n".encode())
    sync()
    log.info("Verifying its files")
    if damaged := first_damaged(release):
        raise TuyereError(f"{damaged} is not as it was packed; copy the archive again, or change the card")
    return release.name


def _test(release: Path, systemd: Systemd | None, here: bool) -> None:
    if systemd:
        systemd.make_user()
        systemd.unit_text(release)  # refuses what a unit cannot say
        systemd.set_permissions(release)
    if here:
        log.info("Trying its libraries and known answers")
        run_selftest(release, systemd.identity(release) if systemd else {})


def _switch(folder: Folder, systemd: Systemd | None, name: str, previous: str) -> None:
    old = folder.pointer
    release = folder.releases / name
    if not systemd:
        if name != old.name:
            log.info("Switching to %s", name)
            folder.point(Pointer(name, previous))
            if old.name and in_use(folder.releases / old.name):
                log.warning("An agent still runs release %s; restart it", old.name)
        return
    systemd.make_user()
    if not folder.has_settings(previous):
        previous = ""
    for each in filter(None, (name, previous)):
        systemd.set_permissions(folder.releases / each)
    health = systemd.health()
    another_runs = systemd.running and health["release"] != name
    changed = name != old.name or not old.service or old.on_trial or another_runs
    if changed:
        log.info("Switching to %s", name)
        working = [part for part, problem in health["problems"].items() if not problem]
        folder.point(Pointer(name, previous, service=True, on_trial=True, working=old.working or working))
    systemd.enable(release)
    if not systemd.running:
        log.info("The gateway will start it, and test its health, when it boots")
    elif changed:
        log.info("Restarting the service")
        systemd.restart()
        log.info("Testing its health")
        _await_verdict(folder, name)
    for part, problem in systemd.health()["problems"].items():
        if problem:
            log.warning("The agent runs, but not its %s: %s", part, problem)


def _await_verdict(folder: Folder, name: str) -> None:
    deadline = time.monotonic() + VERDICT_SECONDS
    while (pointer := folder.pointer).on_trial:
        if time.monotonic() > deadline:
            raise TuyereError("the service has not started; see `systemctl status tuyere`")
        time.sleep(0.2)
    if pointer.failure:
        outcome = "there is none to go back to" if pointer.name == name else f"{pointer.name} runs again"
        raise TuyereError(f"{pointer.failure}; {outcome}")


def _warnings(archive: Archive, folder: Folder, systemd: Systemd | None) -> Iterator[str]:
    """What is no reason to refuse a flash, but would surprise its user later. Ask before the switch."""
    with suppress(OSError, ValueError):
        for key in read_json(folder.releases / folder.pointer.name / ABOUT)["trusted_keys"]:
            if key not in archive.about["trusted_keys"] and key not in archive.settings:
                yield f"It no longer takes pushes signed by {key}; to keep that key, see updates.trusted_keys"
    with suppress(OSError, ValueError):
        for name, entry in read_json(folder.state / "updates/ledger.json")["models"].items():
            flashed, *pushed = entry["history"]
            if flashed in archive.contents.values() and pushed[-1:] not in ([], [flashed]):
                yield f"{name}: the pushed model {pushed[-1][:12]} stays in its place; see `tuyere rollback`"
    with suppress(OSError, ValueError):
        host = (systemd.root / "etc/hostname").read_text().strip() if systemd else ""
        settings = tomllib.loads(archive.settings)
        if "broker" in settings and "name" not in settings and (host in STOCK_NAMES or not systemd):
            yield f"It is named {host or 'like its host'}; give each gateway on a broker its own --name"
