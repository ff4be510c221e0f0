"""What sources hand on: messages still to be decoded, or records that need no decoding."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class DeviceRecord(NamedTuple):
    """Readings of one device at one time. A value of None is a reading that the source calls bad."""

    device: str | None  # None: the topic or the source names it
    time: float | None  # Unix seconds. None: arrival dates it
    fields: Mapping[str, object]


@dataclass(slots=True)
class Delivery:
    """All that one source has received since it was last asked, in order."""

    topics: list[bytes] = field(default_factory=list)  # one for each payload; empty bytes for a line
    payloads: list[bytes] = field(default_factory=list)
    records: list[DeviceRecord] = field(default_factory=list)
    retained: bool = False  # the broker kept these from before we subscribed, so they may be of any age
    restarted: bool = False  # the source has just connected, so a format forgets what it learnt before
    resumed: bool = False  # it is back in the same session, having missed only what was sent at QoS 0
    bookmark: bytes | None = None  # where to go on from after a restart; see `Inlet.bookmark`

    def parts(self, most: int) -> list["Delivery"]:
        """The same, with at most this many payloads in each."""
        if len(self.payloads) <= most:
            return [self]
        cuts = (slice(start, start + most) for start in range(0, len(self.payloads), most))
        parts = [Delivery(self.topics[cut], self.payloads[cut], retained=self.retained) for cut in cuts]
        parts[0].restarted = self.restarted
        parts[-1].records = self.records
        parts[-1].bookmark = self.bookmark
        return parts
