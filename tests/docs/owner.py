"""A reader of reference pages, who has what they take for granted: files, readings and a running agent."""

import re
import tomllib
from pathlib import Path

import tomli_w

from docs.files import supply
from docs.reader import Reader
from tuyere.agent.settings.loader import merged

GATEWAY = """
[broker]
url = "mqtt://localhost"

[sources.pumps]
type = "mqtt"
topic = "plant/+/state"

[models.pump]
file = "pump.tuyere"
"""
STANDING = """
name = "boiler-house"
updates = { probation = 0.5, trusted_keys = ["KEY"] }
alarms.turning = { signal = "speed", above = 0 }
"""


class Owner(Reader):
    def __init__(self, *more):
        super().__init__(*more)
        self._names = {"__name__": "example"}  # what an example defines has a module, as in a script

    def read(self, language, text):
        """Sample output is from other data than the test's, and is not looked for."""
        if language == "sh":
            super().read(language, text)
        elif language == "toml":
            self._check(tomllib.loads(text))
        elif language == "python":
            supply(text)
            exec(self.plant.swapped(text), self._names)

    def run(self, first, command, line):
        if "gateway.toml" in line and not Path("gateway.toml").exists():
            self._save("gateway.toml", GATEWAY)
        if command != "sim" or " play " in line:
            supply(re.sub(r"(-o|--record) \S+", "", line))
        if command == "listen":
            assert self.plant.pump
        if command in ("alarms", "fleet", "push", "rollback") and not self.terminals:
            key = self.tuyere("push", "--show-key").out.strip()
            older = GATEWAY.replace("pump.tuyere", "old-pump.tuyere")
            self._save("standing.toml", STANDING.replace("KEY", key) + older)
            self.start_agent(["run", "standing.toml"])
            assert self.plant.pump
            self.see("ACTIVE")
        super().run(first, command, line)

    def _check(self, tables):
        """A fragment gets what it lacks of whole settings, and is checked with its files and models."""
        rest = {"broker": {"url": "mqtt://localhost"}}
        if "sources" not in tables:
            rest["sources"] = tomllib.loads(GATEWAY)["sources"]
        if "models" not in tables:
            served = _listed(tables.get("sinks", {}), "points", "model")
            rest["models"] = {name: {"file": "pump.tuyere"} for name in served}
            tags = _listed(tables.get("sources", {}), "tags", "name")
            rest["alarms"] = {"any": {"signal": next(tags, "bath_temp"), "above": 1}}
        self._save("fragment.toml", tomli_w.dumps(merged(rest, tables)))
        self.tuyere("run", "fragment.toml", "--check")

    def _save(self, name, settings):
        supply(settings)
        Path(name).write_text(self.plant.swapped(settings))


def _listed(tables, key, field):
    return (each[field] for table in tables.values() for each in table.get(key, ()))
