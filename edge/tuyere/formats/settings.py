"""The settings of a source that say how its payloads are read."""

from msgspec import Struct


class FormatSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    format: str = "auto"
    device: str | None = None  # the name of the one device, where neither topic nor payload gives it
