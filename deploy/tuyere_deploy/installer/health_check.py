"""How a new release is judged. systemd runs `begin` and `judge` at each start, so no flash need be alive."""

import logging
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuyere.errors import TuyereError

from .releases import Folder, Pointer, sync
from .systemd import Systemd

log = logging.getLogger(__name__)

MAX_STARTS = 3
STEADY_TICKS = 5  # turns of the agent's clock, a second each
HEALTH_SECONDS = 30
SELFTEST_SECONDS = 240
PROVEN = "proven"


def run_selftest(release: Path, identity: dict[str, Any]) -> None:
    """In child processes, since an import may end in an illegal instruction. The first writes bytecode."""
    for part, who in (("imports", {}), ("models", identity)):
        command = [sys.executable, "-I", "-S", str(release), "selftest", part]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=SELFTEST_SECONDS, **who
            )
        except subprocess.TimeoutExpired:
            raise TuyereError(f"trying its {part} took over {SELFTEST_SECONDS} s") from None
        doing = _last_line(done.stdout) or f"starting {sys.executable} in {release}"
        if done.returncode < 0:
            cause = signal.strsignal(-done.returncode)
            raise TuyereError(f"{doing} ends the process on this gateway: {cause}")
        if done.returncode:
            cause = _last_line(done.stderr).removeprefix("tuyere: ")
            raise TuyereError(f"{doing} fails on this gateway: {cause}")
    sync()  # half a file of bytecode stops Python
    (release / PROVEN).touch()


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]


def begin(folder: Folder, systemd: Systemd) -> None:
    pointer = folder.pointer
    if not pointer.on_trial:
        return
    folder.point(replace(pointer, starts=pointer.starts + 1))
    release = folder.releases / pointer.name
    try:
        if pointer.starts >= MAX_STARTS:
            why = systemd.last_error() or "see `journalctl -u tuyere`"
            raise TuyereError(f"it stopped {MAX_STARTS} times as it started; {why}")
        if not (release / PROVEN).exists():  # it was flashed onto a card
            for bytecode in list(release.glob("**/__pycache__")):  # of a try that a power cut ended
                shutil.rmtree(bytecode)
            run_selftest(release, systemd.identity(release))
    except TuyereError as error:
        _roll_back(folder, systemd, str(error))


def judge(folder: Folder, systemd: Systemd) -> None:
    """It must keep running, and whatever worked under the old release must work under it."""
    pointer = folder.pointer
    deadline = time.monotonic() + HEALTH_SECONDS
    while pointer.on_trial and pointer.starts and folder.pointer == pointer:
        health = systemd.health()
        problems = health["problems"].items()
        faults = [f"{part}: {why}" for part, why in problems if why and part in pointer.working]
        if health["release"] == pointer.name and health["ticks"] >= STEADY_TICKS and not faults:
            with suppress(OSError):  # a full disk is no reason for systemd to stop a healthy agent
                folder.point(Pointer(pointer.name, pointer.previous, service=True))
            return
        if time.monotonic() > deadline:
            why = "; ".join(faults) or "it does not keep running"
            _roll_back(folder, systemd, why)
            if pointer.previous:
                raise TuyereError(why)  # so systemd stops this agent, and starts the old one
        time.sleep(0.2)


def _roll_back(folder: Folder, systemd: Systemd, why: str) -> None:
    pointer = folder.pointer
    failure = f"release {pointer.name} failed its health test ({why})"
    log.warning("%s", failure)
    name = pointer.previous or pointer.name
    previous = "" if folder.earlier in (name, pointer.name) else folder.earlier
    folder.point(Pointer(name, previous, service=True, failure=failure))
    systemd.enable(folder.releases / name)
