"""The formats, and the settings of a source that say how its payloads are read."""

import re

from msgspec import Struct

from tuyere.block import MAX_NAME_LENGTH
from tuyere.formats.presets import PRESETS
from tuyere.registry import either
from tuyere.times import Duration

FORMATS = {
    "auto": "tuyere.formats.auto:Auto",
    "csv": "tuyere.formats.text:Csv",
    "flows": "tuyere.formats.flows.format:FlowLog",  # Zeek, Suricata and nfdump
    "influx": "tuyere.formats.influx:Influx",
    "pairs": "tuyere.formats.text:Pairs",
    "sparkplug": "tuyere.formats.sparkplug.format:Sparkplug",
    **dict.fromkeys(["value", "esphome"], "tuyere.formats.text:BareValue"),
    **dict.fromkeys(["json", "kepware", "senml", *PRESETS], "tuyere.formats.objects:Objects"),
}
LAYOUT = re.compile(r"((\{device\}|\{signal\}|\+|[^{}+#/]*)/)+")


class FormatSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    format: str = "auto"
    device: str | None = None  # the name of the one device, where neither topic nor payload gives it
    device_field: str | None = None  # "": no field names the device
    time_field: str | None = None  # "": arrival dates every reading
    columns: tuple[str, ...] = ()  # of CSV that comes without a header
    layout: str | None = None  # which levels of a topic name what: "plant/{device}/{signal}"
    gather: str | None = None  # the one device that gets every other's readings, as DEVICE/SIGNAL
    unchanged_for: Duration | None = None  # for senders of changes only: how long silence means "the same"
    link: bool = False  # LoRaWAN: also give signal strength and frame counter
    rebirth: bool = False  # Sparkplug: we may ask a node to publish its births again

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise ValueError(f'format: unknown "{self.format}"; choose {either(FORMATS)}')
        if self.layout is not None and not (LAYOUT.fullmatch(f"{self.layout}/") and "{" in self.layout):
            raise ValueError(
                'layout: write a topic with levels {device}, {signal} or +, like "a/{device}/{signal}"'
            )
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("columns: one is named twice")
        for name in filter(None, (self.device, self.gather)):
            if not is_name(name):
                raise ValueError(f"a device's name is at most {MAX_NAME_LENGTH} printable characters")


def is_name(text: str) -> bool:
    """Text from the network names a device, a signal or a state only if it can be shown and stored."""
    return 0 < len(text) <= MAX_NAME_LENGTH and text.isprintable()
