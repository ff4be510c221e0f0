"""What the status page, `tuyere alarms` and monitoring tools are told."""

import logging
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any

from msgspec.json import encode

from tuyere import quality
from tuyere.agent.commands import read_command
from tuyere.agent.gateway import Gateway, Service
from tuyere.agent.metrics import metrics
from tuyere.agent.runner import Runner
from tuyere.agent.status import Status
from tuyere.engine.changes import finite
from tuyere.errors import TuyereError
from tuyere.web.server import Request, Response, Server, refusal

log = logging.getLogger(__name__)

STALLED = 15.0  # seconds without a tick
MAX_ALARMS, MAX_PREDICTIONS, PAGE = 200, 24, 50
HEALTHS = ("alarm", "stale", "drift", "missing", "partial", "warming-up", "waiting", "not-running", "good")


class Site(Service):
    def __init__(self, gateway: Gateway, status: Status) -> None:
        super().__init__(gateway)
        self._status = status
        self._views: dict[str, Callable[[dict[str, str]], Any]] = {
            "/api/overview": self._overview,
            "/api/alarms": self._alarms,
            "/api/devices": self._devices,
            "/api/device": self._device,
            "/api/journal": self._journal,
            "/api/occurrence": self._occurrence,
        }
        self._server = Server(gateway.settings.http, self._answer)
        gateway.callback(self._server.server_close)
        log.info("status page: %s", self._server.url)

    def _answer(self, request: Request) -> Response:
        """On one of the server's threads."""
        gateway = self.gateway
        if request.path == "/metrics":
            return Response(metrics(gateway), "text/plain; version=0.0.4")
        if request.path == "/healthz":
            if time.monotonic() - gateway.ticked_at > STALLED:
                return Response(b"stalled\n", "text/plain", HTTPStatus.SERVICE_UNAVAILABLE)
            return Response(b"ok\n", "text/plain")
        if (request.method, request.path) == ("POST", "/api/command"):
            work = partial(self._command, request.body)
        elif request.path in self._views:
            work = partial(self._views[request.path], request.query)
        else:
            return refusal(HTTPStatus.NOT_FOUND, "there is nothing here")
        try:
            return Response(encode(gateway.ask(work).result(STALLED)))
        except TuyereError as error:
            return refusal(HTTPStatus.BAD_REQUEST, str(error))
        except TimeoutError:
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the agent is busy")

    def _command(self, body: bytes) -> Any:
        return {"message": read_command(body).carry_out(self.gateway, time.time())}

    def _alarms(self, query: dict[str, str]) -> Any:
        return [alarm.public() for alarm in self.gateway.book.by_urgency()]

    def _overview(self, query: dict[str, str]) -> Any:
        predictions = [
            {"value": value, "unit": runner.plan.model.unit, "task": runner.plan.model.task, "stale": stale}
            for runner in self.gateway.runners.values()
            for value in list(runner.latest.values())[:MAX_PREDICTIONS]
            for stale in [self._out_of_date(runner, runner.monitor.index[value.device])]
        ]
        alarms = [alarm.public() for alarm in self.gateway.book.by_urgency()[:MAX_ALARMS]]
        return {"status": self._status.snapshot(), "alarms": alarms, "predictions": predictions}

    def _out_of_date(self, runner: Runner, device: int) -> bool:
        monitor = runner.monitor
        return bool(monitor.stale[device]) or int(monitor.source[device]) in self.gateway.outages.out

    def _devices(self, query: dict[str, str]) -> Any:
        """The worst first, a page at a time."""
        gateway, wanted = self.gateway, query.get("search", "").casefold()
        alarmed = {
            key.device
            for key, alarm in gateway.book.standing.items()
            if alarm.on and key[2:] != ("stale", None)
        }
        worst: dict[str, tuple[int, str, Runner, int]] = {}
        for key, runner in gateway.runners.items():
            history, drifting = runner.monitor.history, gateway.notices[key].devices
            written, marks = history.written.tolist(), history.quality.tolist()
            for name, device in runner.monitor.index.items() if not runner.plan.suppression else ():
                if wanted not in name.casefold() or not (written[device] or runner.monitor.expected[device]):
                    continue
                mark = quality.NAMES[marks[device]]
                health = (
                    "alarm" if name in alarmed
                    else "stale" if self._out_of_date(runner, device)
                    else "waiting" if not written[device]
                    else "drift" if device in drifting
                    else mark if mark in HEALTHS
                    else "good"
                )  # fmt: skip
                if name not in worst or HEALTHS.index(health) < worst[name][0]:
                    worst[name] = HEALTHS.index(health), name, runner, device
        ranked = sorted(worst.values(), key=lambda entry: (entry[0], len(entry[1]), entry[1]))
        ranks = [rank for rank, *_ in ranked]
        return {
            "counts": {health: ranks.count(rank) for rank, health in enumerate(HEALTHS) if rank in ranks},
            "devices": [_summary(*entry) for entry in ranked[_number(query, "skip") :][:PAGE]],
        }

    def _device(self, query: dict[str, str]) -> Any:
        return [
            {
                "model": key,
                "task": runner.plan.model.task,
                "units": {signal.name: signal.unit for signal in runner.plan.model.inputs if signal.unit},
                "limit": _score_limit(runner),
                "notices": self.gateway.notices[key].of(device),
                "readings": runner.monitor.history.readings(*runner.monitor.history.recent(device)),
            }
            for key, runner in self.gateway.runners.items()
            if (device := runner.monitor.index.get(query.get("name", ""))) is not None
        ]

    def _journal(self, query: dict[str, str]) -> Any:
        return [alarm.public() for alarm in self.gateway.journal.latest(PAGE, _number(query, "skip"))]

    def _occurrence(self, query: dict[str, str]) -> Any:
        occurrence, journal = query.get("id", "").partition("-")[0], self.gateway.journal
        if not (changes := journal.changes(occurrence)):
            raise TuyereError(
                f"the journal has no alarm {occurrence!r}; `tuyere alarms journal` lists what it has"
            )
        for runner in self.gateway.runners.values():
            runner.settle(occurrence)
        return {"changes": [alarm.public() for alarm in changes], "readings": journal.readings(occurrence)}


def _summary(rank: int, name: str, runner: Runner, device: int) -> dict[str, Any]:
    history = runner.monitor.history
    times, rows = history.recent(device, 40)
    trend = [finite(value) for value in rows[:, -1].round(3).tolist()] if history.output else []
    last = float(times[-1]) if len(times) else None
    return {
        "name": name,
        "health": HEALTHS[rank],
        "time": last,
        "trend": trend,
        "limit": _score_limit(runner),
    }


def _score_limit(runner: Runner) -> float | None:
    model = runner.plan.model
    limits = [rule.limit for rule in model.alarms if rule.reads == model.outputs.get("score")]
    return next((float(limit) for limit in limits if not isinstance(limit, list)), None)


def _number(query: dict[str, str], name: str) -> int:
    text = query.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 9 else 0
