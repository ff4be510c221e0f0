"""The times that payloads carry."""

import math
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from tuyere.block import MAX_DEVICES
from tuyere.errors import PayloadError
from tuyere.times import unix_scale

OLDEST_DATE = 1e9  # a time before 2001 counts from a reset, and not from 1970
LATEST = 4_102_444_800.0  # the year 2100
INSTANT = 2.0**-19  # seconds: exact in a Unix time, and still distinct when written to the microsecond
HOUR = 3600
ON_PACE = 90.0  # seconds by which a live row's delay may differ from that of the row before
OVERTAKEN = 120.0  # seconds by which a row may be out of order, without the clock having gone back


class LocalTime(float):
    """A time without an offset, within hours of autumn's change of the clocks. It is of the first pass."""

    second: float  # the same, outside the repeated hour


class RepeatedHour:
    """Tells the two passes apart by the order of each device's rows."""

    def __init__(self) -> None:
        self._last: dict[int, tuple[float, float]] = {}  # the time of a device's last row, and its delay

    def place(self, device: str, local: LocalTime, now: float) -> float:
        key = hash(device)
        last, delay = self._last.get(key, (-math.inf, 0.0))
        live = abs(now - delay - local.second) < ON_PACE
        went_back = local < last - OVERTAKEN <= local.second < now - min(delay, 0) + ON_PACE
        time = local.second if live or went_back else float(local)
        if key in self._last or len(self._last) < MAX_DEVICES:
            self._last[key] = time, now - time
        return time


def arrival_after(last: float, now: float) -> float:
    """Rows that arrive together get times an instant apart, so that none looks like a repeat."""
    return max(now, last + INSTANT) if last < now + 1 else now  # else our clock has been set back


def read_time(stamp: object, zone: tzinfo | None, now: float) -> float:
    """Of a time that stands alone. In the repeated hour, it is of the pass that is nearer to now."""
    time = read_stamp(stamp, zone)
    if type(time) is LocalTime:
        return min(float(time), time.second, key=lambda it: abs(now - it))
    return time


def read_stamp(stamp: object, zone: tzinfo | None) -> float:
    """Unix seconds from ISO 8601, or from a Unix time in any unit. It may be a `LocalTime`."""
    if type(stamp) is float and 0 <= stamp < LATEST:
        return stamp
    try:
        if isinstance(stamp, str) and (":" in stamp or "T" in stamp):
            time = _read_iso(stamp.strip(), zone)
        elif isinstance(stamp, (float, int, str)) and type(stamp) is not bool:
            time = float(stamp)
            time /= unix_scale(time)
        else:
            raise PayloadError("bad-time")
    except (ValueError, OverflowError, OSError):
        raise PayloadError("bad-time") from None
    if not 0 <= time < LATEST:
        raise PayloadError("bad-time")
    return time


def _read_iso(stamp: str, zone: tzinfo | None) -> float:
    moment = datetime.fromisoformat(stamp)
    if moment.tzinfo:
        return moment.timestamp()
    time = datetime.combine(moment, moment.time(), zone).timestamp()
    if not _clocks_go_back_near(time // HOUR, zone):
        return time
    local = LocalTime(time)
    local.second = moment.replace(tzinfo=zone, fold=1).timestamp()
    return local


@lru_cache(maxsize=64)
def _clocks_go_back_near(hour: float, zone: tzinfo | None) -> bool:
    before, after = (datetime.fromtimestamp(HOUR * (hour + it), UTC).astimezone(zone) for it in (-4, 4))
    return (after.replace(tzinfo=None) - before.replace(tzinfo=None)).total_seconds() < 8 * HOUR
