"""Whose models a gateway accepts, and how long it watches a new one."""

from typing import Annotated

from msgspec import Meta, Struct

from tuyere.times import Duration

PublicKey = Annotated[str, Meta(pattern=r"^ed25519:[0-9a-f]{64}\Z")]


class UpdateSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    trusted_keys: list[PublicKey] = []  # beside the one given at flash; `tuyere push --show-key` prints one
    probation: Duration = Duration(600)
    max_mb: Annotated[float, Meta(gt=0)] = 64  # of a pushed file
