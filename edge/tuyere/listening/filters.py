"""Chooses a topic filter for a topic seen under `#`, such that its wildcards match the device's name.

A choice is never changed, since a recording may already hold the names that it gave.
"""

import re

from paho.mqtt.client import topic_matches_sub

from tuyere.formats.topics import ESPHOME

NO_READINGS = re.compile(r"(tuyere|homeassistant|cmnd)/.*|.*/(set|get|cmd|commands?|config|LWT|availability)")
SAYS_NOTHING = re.compile(r"(?i)state|status|data|telemetry|sensors?|values?|readings?|events?|json|senml|up")
VENDORS = ("spBv1.0/#", "zigbee2mqtt/#", "+/events/rpc")


class Filters:
    def __init__(self) -> None:
        self.chosen: list[str] = []

    def choose(self, topic: str, bare: bool) -> str:
        """`bare` says that its payload is a single value, whose signal the last level names."""
        for pattern in (*self.chosen, *VENDORS):
            if topic_matches_sub(pattern, topic):
                return pattern
        *levels, last = topic.split("/")
        if bare and ESPHOME.fullmatch(topic):
            return "/".join([*["+"] * (len(levels) - 2), levels[-2], "+", last])
        if not levels:
            return topic
        if len(levels) == 1:
            return f"+/{last}" if SAYS_NOTHING.fullmatch(last) and not bare else f"{levels[0]}/+"
        start = "/".join([levels[0], *["+"] * (len(levels) - 1), ""])
        taken = any(it.startswith(start) and it.count("/") == len(levels) for it in self.chosen)
        if SAYS_NOTHING.fullmatch(last) or (taken and bare):
            return start + last
        return topic if taken else start + "+"  # filters that overlapped would give messages twice
