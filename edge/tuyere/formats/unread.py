"""Messages that gave no row, gathered by device, so that an alarm can say whose they are and what to do."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tuyere.block import MAX_NAME_LENGTH
from tuyere.text import printable

MAX_DEVICES = 1000
SEARCHED = 4096  # bytes at the start of a payload, in which names are looked for
EXCERPT = 60  # characters
WORD = re.compile(r"\w+")
NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1a\ufffd]")
# Nothing is wrong with the sender of these.
HARMLESS = frozenset(["not-readings", "no-inputs", "repeat", "retained", "historical", "late", "old-death"])
NEEDS_BIRTH = "its Sparkplug birth was missed; restart the node, or set rebirth = true"
ADVICE = {
    "ambiguous-comma": 'a line may be one number or two; name its columns, as in columns = ["temp"]',
    "bad-device-name": "a device's name has control characters; check which topic level or field names it",
    "bad-time": "a time is not ISO 8601 or Unix time, so arrival dates its readings; check time_field",
    "device-name-too-long": "a device's name is too long; check which topic level or field names it",
    "empty": "a message is empty; check the sender",
    "malformed": "a message is damaged or cut short; check the sender and the source's format",
    "no-birth": NEEDS_BIRTH,
    "no-header": 'CSV comes without a header; name its columns, as in columns = ["temp", "hum"]',
    "no-payload-formatter": "an uplink is not decoded; give the LoRaWAN server a payload formatter or codec",
    "no-valid-reading": "a reading is missing or no clear number; check the sensor and how it is written",
    "not-an-object": 'JSON has values without names; send an object, such as {"temp": 21.5}',
    "not-in-birth": NEEDS_BIRTH,
    "not-in-layout": "a topic does not fit the layout",
    "repeated-column": "a CSV header names a column twice; rename one",
    "too-many-devices": "there are too many devices; check which topic level or field names them",
    "unknown-alias": NEEDS_BIRTH,
    "unreadable": "a message is in no known format; check the source's format, or a port's baud rate",
    "wrong-column-count": "a CSV row does not match its header; check the sender, or the source's columns",
}
# Readings lost for these reasons do not show which signals they are.
NAMELESS = frozenset(["no-birth", "unknown-alias", "not-in-birth", "no-header", "no-payload-formatter"])
PAST_A_LIMIT = "a message is past a limit of size; send less in each"


@dataclass(slots=True)
class Unread:
    """The reason and the advice are of the first message that carried a wanted signal, else of the first."""

    messages: int
    reason: str
    advice: str
    signals: frozenset[str]  # the wanted inputs that the messages seem to carry
    noted: float = 0.0  # when the last was taken from the log, by the steady clock

    def may_carry(self, names: Iterable[str]) -> bool:
        return not self.signals.isdisjoint(names) if self.signals else self.reason in NAMELESS


class Stranger(NamedTuple):
    """A message that named no wanted signal."""

    device: str
    signals: tuple[str, ...]
    advice: str = ""  # if it could not be read


def is_noise(reason: str, payload: bytes) -> bool:
    """Words in no known format may be a state or a log, so of text only a damaged object counts."""
    if reason == "unreadable":
        return bool(NOT_TEXT.search(payload[:SEARCHED].decode(errors="replace")))
    return reason == "malformed" and payload.lstrip().startswith(b"{")


class UnreadLog:
    def __init__(self) -> None:
        self._devices: dict[str, Unread] = {}
        self._by_last_word: dict[str, list[tuple[str, set[str]]]] = {}

    def want(self, names: Iterable[str]) -> None:
        self._by_last_word = {}
        for name in names:
            # A list's indices are not written in a payload.
            if words := [word for word in WORD.findall(name) if not word.isdigit()]:
                self._by_last_word.setdefault(words[-1], []).append((name, set(words)))

    def signals_in(self, text: str) -> frozenset[str]:
        """The wanted inputs whose every word is in this text."""
        found = set(WORD.findall(text))
        candidates = (it for word in found for it in self._by_last_word.get(word, ()))
        return frozenset(name for name, words in candidates if words <= found)

    def add(self, device: str, reason: str, signals: frozenset[str], example: str = "") -> None:
        device = device[:MAX_NAME_LENGTH]
        device = device if device.isprintable() else printable(device)[:MAX_NAME_LENGTH]
        unread = self._devices.get(device)
        if unread and (unread.signals or not signals):
            unread.messages += 1
            unread.signals |= signals
        elif unread or len(self._devices) < MAX_DEVICES:
            messages = unread.messages + 1 if unread else 1
            self._devices[device] = Unread(messages, reason, _advice(reason, example), signals)

    def take(self) -> dict[str, Unread]:
        taken = self._devices
        self._devices = {}
        return taken


def _advice(reason: str, example: str) -> str:
    advice = ADVICE.get(reason, PAST_A_LIMIT if reason.startswith("too-") else f"it is dropped as {reason}")
    if not example or advice == NEEDS_BIRTH or reason == "too-many-devices":
        return advice
    shown = printable(example[: EXCERPT + 1])
    return f"{advice} (it sent {shown[:EXCERPT]}{'...' if len(shown) > EXCERPT else ''})"
