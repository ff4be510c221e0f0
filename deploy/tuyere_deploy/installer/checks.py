"""Whether a gateway can take a release. The workstation asks this first, and the installer again."""

import logging
from typing import Any

from tuyere.errors import TuyereError

log = logging.getLogger(__name__)

OLDEST_PYTHON = "3.11"
OLDEST_GLIBC = "2.28"
SPARE_BYTES = 50 * 10**6  # for bytecode and state


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2])


def check_system(facts: dict[str, Any], release: dict[str, Any] | None = None) -> None:
    machine = facts["machine"]
    python = facts["python"]
    glibc = facts["glibc"]
    least_glibc = release["glibc"] if release else OLDEST_GLIBC
    if facts["system"] != "Linux":
        raise TuyereError(f"the gateway runs {facts['system']}, and a flashed agent needs Linux")
    if release and machine != release["arch"]:
        raise TuyereError(
            f"the release is for 64-bit {release['arch']}, and the gateway is {machine}; see --arch"
        )
    if numbers(python) < numbers(OLDEST_PYTHON):
        raise TuyereError(
            f"the gateway has Python {python}; install {OLDEST_PYTHON} or later, as Debian 12 has"
        )
    if release and python != release["python"]:
        raise TuyereError(f"the release is for Python {release['python']}; flash with --python {python}")
    if not glibc or numbers(glibc) < numbers(least_glibc):
        found = f"glibc {glibc}" if glibc else "no glibc (Alpine and OpenWrt use musl)"
        raise TuyereError(f"the gateway has {found}, and needs {least_glibc} or later, as Debian 12 has")


def check_room(facts: dict[str, Any], size: int) -> None:
    if facts["free"] < size + SPARE_BYTES:
        needed = (size + SPARE_BYTES) / 1e6
        raise TuyereError(
            f"the gateway has {facts['free'] / 1e6:.0f} MB free, and needs {needed:.0f}; make room"
        )


def check_ports(facts: dict[str, Any], service: bool) -> None:
    for name, port in facts["ports"].items():
        if port is None:
            log.warning("%s is not plugged in; the agent will wait for it", name)
        elif service and not port["shared"]:
            raise TuyereError(
                f"only its owner may use {name}; give it to the group dialout with a udev rule, and on a Pi "
                "turn off the serial console"
            )
        elif not service and not port["ours"]:
            raise TuyereError(f"this user may not use {name}; add the user to its group, usually dialout")
