"""The formats, and the settings of a source that say how its payloads are read."""

from msgspec import Struct

from tuyere.times import Duration

FORMATS = {
    "auto": "tuyere.formats.auto:Auto",
    "csv": "tuyere.formats.text:Csv",
    "flows": "tuyere.formats.flows:FlowLog",  # Zeek, Suricata and nfdump
    "influx": "tuyere.formats.influx:Influx",
    "json": "tuyere.formats.objects:Objects",
    "pairs": "tuyere.formats.text:Pairs",
    "sparkplug": "tuyere.formats.sparkplug:Sparkplug",
    "value": "tuyere.formats.text:Value",
    # One decoder, with a preset for each
    "chirpstack": "tuyere.formats.objects:Objects",
    "kepware": "tuyere.formats.objects:Objects",
    "rtl_433": "tuyere.formats.objects:Objects",
    "senml": "tuyere.formats.objects:Objects",
    "shelly": "tuyere.formats.objects:Objects",
    "tasmota": "tuyere.formats.objects:Objects",
    "tts": "tuyere.formats.objects:Objects",
    "zigbee2mqtt": "tuyere.formats.objects:Objects",
    "esphome": "tuyere.formats.text:Value",
}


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
