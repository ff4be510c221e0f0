"""Lab results over MQTT, and operators' commands if the settings allow them."""

import time

from msgspec.json import encode

from tuyere.agent.gateway import Gateway, Service
from tuyere.agent.services.commands import read_command
from tuyere.errors import TuyereError
from tuyere.mqtt import topics


class Remote(Service):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        self._root = topics.of_gateway(gateway.name)
        filters = [f"{self._root}/command"] if gateway.settings.commands else []
        if any(runner.takes_lab_results for runner in gateway.models.values()):
            filters.append(f"{self._root}/lab/#")
        self.serve(self._carry_out, *filters)

    def _carry_out(self, topic: str, payload: bytes) -> None:
        kind, _, device = topic.removeprefix(f"{self._root}/").partition("/")
        given = {"command": "lab", "device": topics.unescape(device)} if kind == "lab" else {}
        try:
            command = read_command(payload, **given)
            reply = {"ok": True, "message": command.carry_out(self.gateway, time.time())}
        except TuyereError as error:
            self.gateway.drops[f"bad-{kind}"] += 1
            reply = {"ok": False, "message": str(error)}
        if self.gateway.link:
            self.gateway.link.publish(f"{self._root}/reply", encode(reply))
