"""What the status page, `tuyere alarms` and monitoring tools are told."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from itertools import islice
from typing import Any

import numpy as np
from msgspec.json import Encoder

from tuyere import quality
from tuyere.agent.gateway import Gateway, Service
from tuyere.agent.running.runners import Runner
from tuyere.agent.services.commands import read_command
from tuyere.agent.services.status import StatusService, metrics
from tuyere.alarms import Alarm, Key
from tuyere.engine.explaining import finite
from tuyere.errors import TuyereError
from tuyere.web.server import Request, Response, Server, refusal

log = logging.getLogger(__name__)

STALLED = 15.0  # seconds without a tick
MAX_ALARMS = 200
MAX_PREDICTIONS = 24
AT_ONCE = 50  # devices, or entries of the journal
HEALTHS = ("alarm", "stale", "drift", "missing", "partial", "warming-up", "waiting", "not-running", "good")
RANK = {health: rank for rank, health in enumerate(HEALTHS)}
UNRANKED = len(HEALTHS)
RANK_OF_QUALITY = np.array([RANK.get(name, RANK["good"]) for name in quality.NAMES])

encode = Encoder(enc_hook=list).encode  # a view may give an iterator


class Page(Service):
    def __init__(self, gateway: Gateway, status: StatusService) -> None:
        super().__init__(gateway)
        self._status = status
        self._urgent: tuple[int, list[Key]] = -1, []  # as they stood after that many changes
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
        return map(Alarm.public, self.gateway.book.by_urgency())  # which the server's thread works through

    def _overview(self, query: dict[str, str]) -> Any:
        gateway = self.gateway
        wanted = query.get("search", "").casefold()
        predictions = []
        total = 0
        for runner in gateway.models.values():
            index = runner.monitor.index
            model = runner.plan.model
            about = {"unit": model.unit, "task": model.task, "takes_lab_results": runner.takes_lab_results}
            stale = self._out_of_date(runner)
            names = [name for name in runner.latest if name in index and wanted in name.casefold()]
            total += len(names)
            for name in names[:MAX_PREDICTIONS]:
                predictions.append({"value": runner.latest[name], **about, "stale": bool(stale[index[name]])})
        if self._urgent[0] != gateway.outbox.alarms.last:
            self._urgent = gateway.outbox.alarms.last, [alarm.key for alarm in gateway.book.by_urgency()]
        keys = islice((key for key in self._urgent[1] if wanted in key.device.casefold()), MAX_ALARMS)
        return {
            "status": self._status.snapshot(),
            "alarms": [alarm.public() for key in keys if (alarm := gateway.book.standing.get(key))],
            "predictions": predictions,
            "more_predictions": total - len(predictions),
        }

    def _out_of_date(self, runner: Runner) -> np.ndarray:
        return runner.monitor.silence.on | np.isin(runner.monitor.source, self.gateway.outages.out)

    def _ranks(self, runner: Runner) -> np.ndarray:
        """The health of each of its devices, alarms aside. One neither heard nor expected has none."""
        unheard = runner.monitor.history.written == 0
        ranks: np.ndarray = RANK_OF_QUALITY[runner.monitor.history.quality]
        ranks[list(runner.notices.found)] = RANK["drift"]
        ranks[unheard] = RANK["waiting"]
        ranks[self._out_of_date(runner)] = RANK["stale"]
        ranks[unheard & ~runner.monitor.silence.expected] = UNRANKED
        return ranks

    def _devices(self, query: dict[str, str]) -> Any:
        """The worst first, a page at a time."""
        gateway = self.gateway
        wanted = query.get("search", "").casefold()
        ranks: dict[str, int] = {}
        runners: dict[str, Runner] = {}  # the one by which each device is worst
        for runner in gateway.alarm_runners.values():
            own = self._ranks(runner).tolist()
            for name, device in runner.monitor.index.items():
                if own[device] < ranks.get(name, UNRANKED) and wanted in name.casefold():
                    ranks[name] = own[device]
                    runners[name] = runner
        for name in gateway.roll_call.promised - ranks.keys():
            if wanted in name.casefold():
                ranks[name] = RANK["stale" if name in gateway.roll_call.overdue else "waiting"]
        for key, alarm in gateway.book.standing.items():
            if alarm.on and not key.is_silence and key.device in ranks:
                ranks[key.device] = min(ranks[key.device], RANK["drift" if alarm.advisory else "alarm"])
        # Stable sorts, so that pump-9 comes before pump-10 within each rank.
        in_order = sorted(sorted(sorted(ranks), key=len), key=ranks.__getitem__)
        page = in_order[_number(query, "skip") :][:AT_ONCE]
        return {
            "counts": {HEALTHS[rank]: count for rank, count in sorted(Counter(ranks.values()).items())},
            "devices": [_summary(HEALTHS[ranks[name]], name, runners.get(name)) for name in page],
        }

    def _device(self, query: dict[str, str]) -> Any:
        name = query.get("name", "")
        runners = self.gateway.runners.values()
        return [_details(name, runner) for runner in runners if name in runner.monitor.index]

    def _journal(self, query: dict[str, str]) -> Any:
        return [alarm.public() for alarm in self.gateway.journal.latest(AT_ONCE, _number(query, "skip"))]

    def _occurrence(self, query: dict[str, str]) -> Any:
        occurrence = query.get("id", "").partition("-")[0]
        journal = self.gateway.journal
        changes = journal.changes(occurrence)
        if not changes:
            raise TuyereError(
                f"the journal has no alarm {occurrence!r}; `tuyere alarms journal` lists what it has"
            )
        for runner in self.gateway.alarm_runners.values():
            runner.captures.settle(occurrence)
        return {"changes": [alarm.public() for alarm in changes], "readings": journal.readings(occurrence)}


def _summary(health: str, name: str, runner: Runner | None) -> dict[str, Any]:
    if not runner:
        return {"name": name, "health": health, "time": None, "trend": [], "limit": None}
    history = runner.monitor.history
    times, rows = history.recent(runner.monitor.index[name], 40)
    trend = [finite(value) for value in rows[:, -1].round(3).tolist()] if history.output == "score" else []
    last = float(times[-1]) if len(times) else None
    return {"name": name, "health": health, "time": last, "trend": trend, "limit": _score_limit(runner)}


def _details(name: str, runner: Runner) -> dict[str, Any]:
    device = runner.monitor.index[name]
    history = runner.monitor.history
    return {
        "model": runner.plan.key,
        "task": runner.plan.model.task,
        "units": {signal.name: signal.unit for signal in runner.plan.model.inputs if signal.unit},
        "limit": _score_limit(runner),
        "notices": [" ".join(notice) for notice in runner.notices.found.get(device, ())],
        "readings": history.readings(*history.recent(device)),
    }


def _score_limit(runner: Runner) -> float | None:
    model = runner.plan.model
    limits = [rule.limit for rule in model.alarms if rule.reads == model.outputs.get("score")]
    return next((float(limit) for limit in limits if not isinstance(limit, list)), None)


def _number(query: dict[str, str], name: str) -> int:
    text = query.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 9 else 0
