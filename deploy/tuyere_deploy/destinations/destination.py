"""What every destination does."""

from abc import ABC, abstractmethod
from typing import Any

from tuyere.errors import TuyereError
from tuyere_deploy.installer.checks import check_system
from tuyere_deploy.packing import Release
from tuyere_deploy.target import Target
from tuyere_trainer.export.native import architecture


class Destination(ABC):
    service = False  # it gets a systemd unit

    @abstractmethod
    def target(self, arch: str | None, python: str | None, ports: list[str]) -> Target:
        """Looks at the gateway, if it can, and refuses one that will not do. Changes nothing."""

    @abstractmethod
    def install(self, release: Release) -> None: ...

    @abstractmethod
    def go_back(self) -> None: ...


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
