"""What a topic says: which device speaks, of which signal, and in whose dialect."""

import re
from collections.abc import Container, Sequence
from itertools import islice
from typing import NamedTuple

from tuyere.block import MAX_NAME_LENGTH
from tuyere.errors import PayloadError
from tuyere.formats.presets import PRESETS
from tuyere.formats.settings import FormatSettings
from tuyere.mqtt.topics import MAX_TOPIC_LENGTH

MAX_TOPICS = 20_000  # that are remembered; others are worked out for each message
SIBLINGS = 100  # known topics that are compared with an unknown one
ESPHOME = re.compile(r"(.+)/(?:sensor|binary_sensor|switch|number|select|text_sensor)/([^/]+)/state")


class Topic(NamedTuple):
    name: str  # empty for a line
    device: str | None = None  # None: the topic does not tell devices apart
    signal: str | None = None  # as the layout says
    value_of: tuple[str | None, str] = (None, "value")  # the device and the signal of a bare value
    preset: str | None = None  # the vendor whose topic it is
    chatter: bool = False  # that vendor sends no readings here
    will_of: str | None = None  # the Shelly whose will this may be


NO_TOPIC = Topic("")


class Topics:
    def __init__(self, settings: FormatSettings, filters: Sequence[str]) -> None:
        self._settings = settings
        self._filters = [pattern.split("/") for pattern in filters]
        self._layout = _compile_layout(settings.layout) if settings.layout else None
        self._presets = {name: it for name, it in PRESETS.items() if settings.format in ("auto", name)}
        self.known: dict[bytes, Topic] = {b"": NO_TOPIC}

    def parse(self, raw: bytes) -> Topic:
        if len(raw) > MAX_TOPIC_LENGTH:
            raise PayloadError("topic-too-long")
        name = raw.decode(errors="replace")
        if self._layout:
            return self._laid_out(name, self._layout)
        levels = name.split("/")
        wild = self._wild_levels(levels)
        device = "/".join(levels[i] for i in wild) or None
        if esphome := ESPHOME.fullmatch(name):
            value_of = esphome[1], esphome[2]
        else:
            above = "/".join(levels[i] for i in wild if i < len(levels) - 1)
            value_of = above or self._settings.device or "/".join(levels[:-1]), levels[-1]
        topic = Topic(name, device, None, (value_of[0] or self._settings.device or name, value_of[1]))
        for vendor, preset in self._presets.items():
            if preset.chatter and re.fullmatch(preset.chatter, name):
                return topic._replace(preset=vendor, chatter=True)
            if preset.topic and (match := re.fullmatch(preset.topic, name)):
                return topic._replace(preset=vendor, device=match[1] or device)
            if preset.will and (match := re.fullmatch(preset.will, name)):
                topic = topic._replace(will_of=match[1])
        return topic

    def remember(self, raw: bytes, topic: Topic) -> None:
        """Call only for a topic that gave readings, so that a flood of others takes no room."""
        if len(self.known) < MAX_TOPICS and len(raw) <= MAX_NAME_LENGTH:
            self.known[raw] = topic

    def device_among_known(self, raw: bytes, devices: Container[str]) -> str | None:
        """Its device, if it fits a filter whose one wildcard has been seen to name one of these."""
        levels = raw.decode(errors="replace").split("/")
        wild = self._wild_levels(levels)
        if len(wild) != 1 or [*levels[: wild[0]], "+", *levels[wild[0] + 1 :]] not in self._filters:
            return None
        start, end = "/".join([*levels[: wild[0]], ""]), "/".join(["", *levels[wild[0] + 1 :]])
        for topic in islice(self.known.values(), SIBLINGS):
            if topic.device and topic.device in devices and topic.name == start + topic.device + end:
                return levels[wild[0]]
        return None

    def _wild_levels(self, levels: list[str]) -> list[int]:
        for pattern in self._filters:
            if pattern[-1] == "#":
                pattern = pattern[:-1] + ["+"] * (len(levels) - len(pattern) + 1)
            if len(pattern) == len(levels) and all(
                part in ("+", level) for part, level in zip(pattern, levels, strict=True)
            ):
                return [i for i, part in enumerate(pattern) if part == "+"]
        return []

    def _laid_out(self, name: str, layout: re.Pattern[str]) -> Topic:
        if not (match := layout.fullmatch(name)):
            raise PayloadError("not-in-layout")
        device, signal = (
            "/".join(text for group, text in match.groupdict().items() if group.startswith(role)) or None
            for role in ("device", "signal")
        )
        return Topic(name, device, signal, (device, "value" if signal else name.rpartition("/")[2]))


def _compile_layout(layout: str) -> re.Pattern[str]:
    levels = layout.split("/")
    parts = []
    for number, level in enumerate(levels, 1):
        if level.startswith("{"):
            text = ".+" if number == len(levels) else "[^/]+"
            parts.append(f"(?P<{level[1:-1]}{number}>{text})")
        else:
            parts.append("[^/]*" if level == "+" else re.escape(level))
    return re.compile("/".join(parts))
