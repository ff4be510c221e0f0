"""Recommenders on a gateway: they answer requests over MQTT, and add suggestions to alarms."""

from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tuyere.agent.gateway import Gateway, Service
from tuyere.agent.plans import Plan
from tuyere.agent.settings import GATEWAY
from tuyere.alarms import Key
from tuyere.delivery import Delivery
from tuyere.engine.monitor import matches
from tuyere.errors import TuyereError
from tuyere.mqtt import topics
from tuyere.registry import either
from tuyere.stages.recommender.ranker import NOTES, Ranker

WITH_AN_ALARM = 3
MAX_TOP = 1000
MAX_REQUEST_BYTES = 4096


class Addressed(Struct):
    id: str | int | None = None  # comes back in the reply, even to a request that is wrong


class Request(Addressed, kw_only=True, forbid_unknown_fields=True):
    user: Annotated[str, Meta(pattern=r"\S")] | int
    top: Annotated[int, Meta(ge=1, le=MAX_TOP)] = 10


class Adviser(Service):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        self._names = [name for name, runner in gateway.runners.items() if not runner.plan.fed]
        self._rankers: dict[str, tuple[Plan, Ranker]] = {}
        if self._names:
            gateway.book.suggest = self._suggest
        if self._names and gateway.link:
            gateway.link.subscribe(topics.of_gateway(gateway.name, "recommend") + "/+", self._hear)

    def _ranker(self, name: str) -> Ranker:
        """Of the model that has this name now, since a push replaces it."""
        plan = self.gateway.runners[name].plan
        if name not in self._rankers or self._rankers[name][0] is not plan:
            self._rankers[name] = plan, Ranker.of(plan.model)
        return self._rankers[name][1]

    def _suggest(self, key: Key) -> list[str]:
        """From the first recommender that knows the device. What is merely popular is no remedy for it."""
        for name in self._names if key.model != GATEWAY else ():
            if matches(key.device, self.gateway.runners[name].plan.devices):
                advice = self._ranker(name).advise(key.device, WITH_AN_ALARM)
                if advice.basis != "popular":
                    return advice.items
        return []

    def _hear(self, delivery: Delivery) -> None:
        if delivery.retained:  # whoever asked is long gone
            self.gateway.drops["retained"] += len(delivery.payloads)
            return
        for topic, payload in zip(delivery.topics, delivery.payloads, strict=True):
            name = topics.unescape(topic.decode(errors="replace").rpartition("/")[2])
            self.gateway.ask(partial(self._answer, name[:200], payload))

    def _answer(self, name: str, payload: bytes) -> None:
        reply: dict[str, Any] = {"id": None}
        try:
            if len(payload) > MAX_REQUEST_BYTES:
                raise TuyereError(f"a request may have {MAX_REQUEST_BYTES} bytes")
            reply["id"] = msgspec.json.decode(payload, type=Addressed).id
            reply |= self._advise(name, msgspec.json.decode(payload, type=Request))
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            reply |= {"ok": False, "message": f'{error}; send {{"user": "NAME", "top": 10}}'}
        except TuyereError as error:
            reply |= {"ok": False, "message": str(error)}
        if not reply["ok"]:
            self.gateway.drops["bad-request"] += 1
        link, topic = self.gateway.link, topics.of_gateway(self.gateway.name, "recommended", name)
        if not (link and link.publish(topic, msgspec.json.encode(reply))):
            self.gateway.drops["unanswered"] += 1

    def _advise(self, name: str, request: Request) -> dict[str, Any]:
        if name not in self._names:
            raise TuyereError(f'there is no recommender "{name}"; ask {either(self._names)}')
        advice = self._ranker(name).advise(request.user, request.top)
        return {"ok": True, "user": request.user, **advice._asdict(), "message": NOTES[advice.basis]}
