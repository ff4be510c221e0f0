"""The gateway's own alarms. A lost broker, port or PLC is one alarm, and its devices' silence is excused."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from tuyere.agent.running.runner import Runner
from tuyere.engine import Change
from tuyere.mqtt.link import ANSWER_SECONDS
from tuyere.sources.intake import Intake
from tuyere.times import format_duration

GRACE = 2.0  # seconds of trouble that are no news
CROWD = 3  # this many devices falling silent together have one cause


def crowds(runners: Iterable[Runner], sources: Sequence[str]) -> dict[str, float]:
    """For each source that has several devices, the least silence that a model would not put up with."""
    found: dict[str, float] = {}
    for monitor in (runner.monitor for runner in runners if runner.plan.model.timing.silence is not None):
        expected = monitor.silence.expected
        for number in np.flatnonzero(np.bincount(monitor.source[expected]) >= CROWD).tolist():
            first = int(np.argmax(expected & (monitor.source == number)))
            patience = monitor.silence.patience(first)
            found[sources[number]] = min(found.get(sources[number], math.inf), patience)
    return found


class Outages:
    def __init__(self, intake: Intake, heard: set[str]) -> None:
        self._intake = intake
        self._lasted: dict[tuple[str, str], float] = {}
        self._quiet_for = dict.fromkeys(intake.inlets, 0.0)
        self._heard = heard  # the sources that have given readings since the last tick
        self.out: list[int] = []  # the sources, by number, that their devices cannot be heard through

    def tick(
        self,
        elapsed: float,
        now: float,
        crowds: Mapping[str, float],
        troubles: Mapping[tuple[str, str], str | None],
    ) -> Iterator[Change]:
        """Gives every condition, on or off. `crowds` is how long each busy source may be silent."""
        intake = self._intake
        link = intake.link
        found = dict(troubles)
        offline = link and not link.online
        if link:
            why = link.problem or "connecting"
            found["broker", "source-down"] = f"{link.settings}: {why}" if offline else None
        self.out = []
        for number, name in enumerate(intake.inlets):
            problem = intake.problem(name)
            patience = crowds.get(name, math.inf)
            heard = name in self._heard
            self._quiet_for[name] = 0.0 if problem or heard else self._quiet_for[name] + elapsed
            found[name, "source-down"] = None if offline and name in intake.on_broker else problem
            if heard or name not in crowds:
                found[name, "source-silent"] = None
            elif self._quiet_for[name] > patience:
                waited = format_duration(patience)
                found[name, "source-silent"] = f"all its devices are silent, for over {waited}"
            if problem or self._quiet_for[name] > patience / 2:
                self.out.append(number)
        self._heard.clear()
        for (device, name), message in found.items():
            lasted = self._lasted.get((device, name), 0.0) + elapsed if message else 0.0
            self._lasted[device, name] = lasted
            dialling = device == "broker" and link and not link.problem
            if not message or lasted > (ANSWER_SECONDS if dialling else GRACE):
                yield Change(device, name, None, bool(message), now, "high", message=message or "")
