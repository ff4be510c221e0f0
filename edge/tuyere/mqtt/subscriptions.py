"""Who wants which topics: keeps the broker's session subscribed to just those, and routes what arrives."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from paho.mqtt.client import Client

from tuyere.delivery import Delivery
from tuyere.mqtt.framing import Inbound
from tuyere.mqtt.topics import MAX_TOPIC_LENGTH, ROOT, covers, pattern_of, without_share

log = logging.getLogger(__name__)

Handler = Callable[[Delivery], None]

MAX_REMEMBERED = 30_000  # topics
OURS = ROOT + "/"


class Subscriptions:
    """The broker is asked for what we want now: no more, and nothing twice."""

    def __init__(self, drops: Counter[str]) -> None:
        self.refused: set[str] = set()
        self.unanswered: dict[int | None, str] = {}  # by packet id
        self.held: set[str] = set()  # all that the session may have, which outlives our settings
        self.keep: Callable[[bytes], None] = lambda held: None
        self._asked: set[str] = set()
        self._wanted: list[tuple[str, Handler]] = []
        # Each handler, with a pattern of its filters and one of those that name gateways' topics.
        self._routes: list[tuple[Handler, re.Pattern[str], re.Pattern[str]]] = []
        self._known: dict[bytes, int] = {}  # topic: a bit for each route that wants it
        self._drops = drops

    def add(self, topic_filter: str, handler: Handler) -> None:
        self._wanted.append((topic_filter, handler))
        self._forget_routes()

    def remove(self, topic_filter: str, handler: Handler | None) -> bool:
        """With no handler, for all of them. True if nobody wants it now."""
        self._wanted = [it for it in self._wanted if it[0] != topic_filter or handler not in (None, it[1])]
        self._forget_routes()
        return all(each != topic_filter for each, _ in self._wanted)

    @property
    def in_use(self) -> list[str]:
        """The filters that are wanted, and the topics that have lately come."""
        return [*(each for each, _ in self._wanted), *(it.decode(errors="replace") for it in self._known)]

    def _forget_routes(self) -> None:
        self._routes = []
        self._known.clear()

    def renew(self, client: Client) -> None:
        """For a new connection."""
        for of_the_last in (self.refused, self.unanswered, self._asked):
            of_the_last.clear()
        self._ask_for_the_rest(client)
        for left_over in self.held - self._asked:
            self.drop(client, left_over)

    def ask(self, client: Client, topic_filter: str, qos: int = 1) -> None:
        """One to a packet, since some brokers take few."""
        self.unanswered[client.subscribe(topic_filter, qos)[1]] = topic_filter
        self._asked.add(topic_filter)
        self._hold(self.held | {topic_filter})

    def drop(self, client: Client, topic_filter: str) -> None:
        client.unsubscribe(topic_filter)
        self._asked.discard(topic_filter)
        self._hold(self.held - {topic_filter})

    def on_suback(self, client: Client, request: int, reasons: Sequence[Any]) -> None:
        if (topic_filter := self.unanswered.pop(request, None)) and reasons and reasons[0].is_failure:
            log.warning('the broker refused the subscription to "%s": %s', topic_filter, reasons[0])
            self.refused.add(topic_filter)
            self._ask_for_the_rest(client)

    def _ask_for_the_rest(self, client: Client) -> None:
        """A broker may send a message once for each filter that matches it, so a wider one stands in."""
        possible = [each for each, _ in self._wanted if each not in self.refused]
        wide = [each for each in possible if "+" in each or "#" in each]
        for each in possible:
            wider = (other for other in wide if covers(other, each) and not covers(each, other))
            if each not in self._asked and not any(wider):
                self.ask(client, each)

    def _hold(self, held: set[str]) -> None:
        if held != self.held:
            self.held = held
            self.keep("\0".join(sorted(held)).encode())

    def dispatch(self, inbound: Inbound) -> None:
        if not inbound.retained:
            self._dispatch(inbound.topics, inbound.payloads, False)
            return
        start = 0
        for retained, run in groupby(range(len(inbound.topics)), set(inbound.retained).__contains__):
            end = start + len(list(run))
            self._dispatch(inbound.topics[start:end], inbound.payloads[start:end], retained)
            start = end

    def _dispatch(self, topics: list[bytes], payloads: list[bytes], retained: bool) -> None:
        masks = list(map(self._known.get, topics))
        distinct = set(masks)
        if None in distinct:
            masks = [self._known.get(topic) or self._learn(topic) for topic in topics]
            distinct = set(masks)
        if 0 in distinct:
            self._drops["unwanted-topic"] += masks.count(0)
        for bit, (handler, _, _) in enumerate(self._routes):
            theirs = [mask for mask in distinct if mask and mask >> bit & 1]
            if len(theirs) == len(distinct):
                handler(Delivery(topics, payloads, retained=retained))
            elif theirs:
                own = [i for i, mask in enumerate(masks) if mask in theirs]
                handler(Delivery([topics[i] for i in own], [payloads[i] for i in own], retained=retained))

    def _learn(self, topic: bytes) -> int:
        if len(topic) > MAX_TOPIC_LENGTH:
            return 0
        if len(self._known) >= MAX_REMEMBERED:
            self._known.clear()
        if not self._routes:
            filters: dict[Handler, list[str]] = {}
            for topic_filter, handler in self._wanted:
                filters.setdefault(handler, []).append(without_share(topic_filter))
            self._routes = [
                (handler, pattern_of(own), pattern_of(each for each in own if each.startswith(OURS)))
                for handler, own in filters.items()
            ]
        text = topic.decode(errors="replace")
        # What gateways publish is input only for one who asks for it by name, so `#` makes no loop.
        patterns = (by_name if text.startswith(OURS) else every for _, every, by_name in self._routes)
        self._known[topic] = sum(1 << bit for bit, it in enumerate(patterns) if it.fullmatch(text))
        return self._known[topic]
