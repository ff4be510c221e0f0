"""What `tuyere flash` tells the agent that it installed, and the health by which it judges that agent."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tuyere.agent.gateway import Gateway, Service


class FlashedRelease(Struct):
    """An agent that was not flashed has the empty one."""

    name: str = ""
    trusted_keys: list[str] = []
    flashed: int = 0  # Unix milliseconds on the workstation; orders from before then are void

    @classmethod
    def find(cls) -> "FlashedRelease":
        folder = os.environ.get("TUYERE_RELEASE")
        if not folder:
            return cls()
        about = msgspec.json.decode(Path(folder, "release.json").read_bytes(), type=cls)
        return msgspec.structs.replace(about, name=Path(folder).name)

    @property
    def on_trial(self) -> bool:
        """It may yet be rolled back."""
        if not self.name:
            return False
        try:
            pointer = Path(os.environ["TUYERE_RELEASE"]).parent.with_name("current").read_text()
            name, _, details = pointer.partition("\n")
            return name != self.name or bool(msgspec.json.decode(details)["on_trial"])
        except (OSError, ValueError):
            return True


class Health(Service):
    """Says which parts work, in systemd's runtime folder, which is in memory."""

    def __init__(self, gateway: Gateway, release: FlashedRelease, folder: Path) -> None:
        super().__init__(gateway)
        self._release = release.name
        self._path = folder / "health.json"

    def tick(self, elapsed: float) -> None:
        gateway = self.gateway
        problems = {name: gateway.intake.problem(name) for name in gateway.settings.sources}
        problems |= {sink.name: sink.problem for sink in gateway.sinks}
        problems["storage"] = gateway.database.problem
        if gateway.link and not gateway.link.online:
            problems["broker"] = gateway.link.problem or "connecting"
        health = {"release": self._release, "ticks": gateway.ticks, "problems": problems}
        draft = self._path.with_suffix(".new")
        with suppress(OSError):
            draft.write_bytes(msgspec.json.encode(health))
            draft.replace(self._path)
