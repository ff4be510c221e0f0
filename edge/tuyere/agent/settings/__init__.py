"""The gateway's settings, as `gateway.toml` has them."""

import math
import socket
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from tuyere.block import MAX_DEVICES
from tuyere.model.schema import Priority
from tuyere.mqtt.settings import BrokerSettings
from tuyere.times import Duration, find_zone
from tuyere.web.settings import HttpSettings

GATEWAY = "gateway"  # the model that our own alarms are said to come from
LIMITS = "limits"  # and those of the settings' limits
RESERVED_MODELS = GATEWAY, LIMITS
# The alarms that no rule makes.
OWN_ALARMS = (
    "stale", "many-stale", "unheard-devices", "unheard-signals", "unjudged-devices", "too-many-devices",
    "suspect-baseline", "source-down", "source-silent", "readings-lost", "sink-down", "alarm-lost", "storage",
)  # fmt: skip

Name = Annotated[str, Meta(min_length=1, max_length=128)]
PublicKey = Annotated[str, Meta(pattern=r"^ed25519:[0-9a-f]{64}\Z")]


class Section(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Scope(Section, kw_only=True):
    sources: list[str] = []  # none: all of them
    devices: list[str] = []  # patterns, like "pump-*"; none: all


class AlarmTuning(Section, kw_only=True):
    """What is left out stays as the model has it."""

    on_delay: Duration | None = None
    off_delay: Duration | None = None
    deadband: Annotated[float, Meta(ge=0)] | None = None
    priority: Priority | None = None


class RuleSettings(AlarmTuning, kw_only=True):
    enabled: bool = True
    limit: float | None = None


class ModelSettings(Scope, kw_only=True):
    file: Path
    inputs: dict[str, str] = {}  # name in training = live name
    alarms: dict[str, RuleSettings] = {}
    stale_after: Duration | None = None


class LimitSettings(AlarmTuning, kw_only=True):
    """An alarm on a signal, on an expression of signals, or on a model's output."""

    signal: str | None = None
    when: str | None = None
    model: str | None = None
    above: float | None = None
    below: float | None = None
    message: str | None = None
    stale_after: Duration | None = None
    sources: list[str] = []
    devices: list[str] = []

    def __post_init__(self) -> None:
        if [self.signal, self.when, self.model].count(None) != 2:
            raise ValueError("give one of signal, when or model")
        limits = [limit for limit in (self.above, self.below) if limit is not None]
        if self.when is None and len(limits) != 1:
            raise ValueError("give one of above or below; for both, make two alarms")
        if self.when is not None and (limits or self.deadband):
            raise ValueError("when is true or false, so it takes no above, below or deadband")
        if any(map(math.isnan, limits)):
            raise ValueError("its limit is not a number")
        if self.model and (self.sources or self.devices):
            raise ValueError("an alarm on a model has that model's sources and devices")


class SuppressionSettings(Scope, kw_only=True):
    when: str
    of: str | None = None  # the device whose signals tell the state; else each device's own
    alarms: list[str] = []  # patterns of names; none: all but the gateway's own
    off_delay: Duration = Duration(0)
    stale_after: Duration = Duration(300)


class UpdateSettings(Section, kw_only=True):
    trusted_keys: list[PublicKey] = []  # beside the one given at flash; `tuyere push --show-key` prints one
    probation: Duration = Duration(600)
    max_mb: Annotated[float, Meta(gt=0)] = 64  # of a pushed file


class Settings(Section, kw_only=True):
    name: Name = field(default_factory=socket.gethostname)
    state: Path | None = None  # `tuyere-state/NAME`, beside the settings
    zone: str | None = None
    max_devices: Annotated[int, Meta(ge=1, le=1_000_000)] = MAX_DEVICES
    outbox_mb: Annotated[float, Meta(gt=0)] = 100
    commands: bool = False  # over MQTT
    broker: BrokerSettings | None = None
    http: HttpSettings = field(default_factory=HttpSettings)
    updates: UpdateSettings = field(default_factory=UpdateSettings)
    sources: dict[Name, Any] = {}  # each becomes the settings of its `type`
    sinks: dict[Name, Any] = {}
    models: dict[Name, ModelSettings] = {}
    alarms: dict[Name, LimitSettings] = {}
    suppress: dict[Name, SuppressionSettings] = {}

    @property
    def tzinfo(self) -> tzinfo | None:
        return find_zone(self.zone) if self.zone else None
