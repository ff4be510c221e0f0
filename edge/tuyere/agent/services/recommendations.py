"""Recommenders on a gateway: they answer requests over MQTT, and add suggestions to alarms."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tuyere.agent.gateway import Gateway, Service
from tuyere.agent.running.models import RecommenderRunner
from tuyere.agent.settings import GATEWAY
from tuyere.alarms import Key
from tuyere.engine.monitor import matches
from tuyere.errors import TuyereError
from tuyere.mqtt import topics
from tuyere.registry import either
from tuyere.stages.recommender.ranker import NOTES

WITH_AN_ALARM = 3
MAX_TOP = 1000
MAX_REQUEST_BYTES = 4096


class Addressed(Struct):
    id: str | int | None = None  # comes back in the reply, even to a request that is wrong


class Query(Addressed, kw_only=True, forbid_unknown_fields=True):
    user: Annotated[str, Meta(pattern=r"\S")] | int
    top: Annotated[int, Meta(ge=1, le=MAX_TOP)] = 10


class Recommendations(Service):
    """It looks up a runner each time, since a push replaces it."""

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        if gateway.runners_of(RecommenderRunner):
            gateway.book.suggest = self._suggest
            self.serve(self._answer, topics.of_gateway(gateway.name, "recommend") + "/+")

    def _suggest(self, key: Key) -> list[str]:
        """From the first recommender that knows the device. What is merely popular is no remedy for it."""
        for runner in self.gateway.runners_of(RecommenderRunner).values():
            if key.model != GATEWAY and matches(key.device, runner.plan.devices):
                advice = runner.ranker.advise(key.device, WITH_AN_ALARM)
                if advice.basis != "popular":
                    return advice.items
        return []

    def _answer(self, topic: str, payload: bytes) -> None:
        name = topics.unescape(topic.rpartition("/")[2])[:200]
        reply: dict[str, Any] = {"id": None}
        try:
            if len(payload) > MAX_REQUEST_BYTES:
                raise TuyereError(f"a request may have {MAX_REQUEST_BYTES} bytes")
            reply["id"] = msgspec.json.decode(payload, type=Addressed).id
            reply |= self._advise(name, msgspec.json.decode(payload, type=Query))
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            reply |= {"ok": False, "message": f'{error}; send {{"user": "NAME", "top": 10}}'}
        except TuyereError as error:
            reply |= {"ok": False, "message": str(error)}
        if not reply["ok"]:
            self.gateway.drops["bad-request"] += 1
        reply_topic = topics.of_gateway(self.gateway.name, "recommended", name)
        if not (self.gateway.link and self.gateway.link.publish(reply_topic, msgspec.json.encode(reply))):
            self.gateway.drops["unanswered"] += 1

    def _advise(self, name: str, query: Query) -> dict[str, Any]:
        runners = self.gateway.runners_of(RecommenderRunner)
        if name not in runners:
            raise TuyereError(f'there is no recommender "{name}"; ask {either(runners)}')
        advice = runners[name].ranker.advise(query.user, query.top)
        return {"ok": True, "user": query.user, **advice._asdict(), "message": NOTES[advice.basis]}
