"""The times that payloads carry."""

from datetime import datetime, tzinfo

from tuyere.errors import PayloadError
from tuyere.times import unix_scale

LATEST = 4_102_444_800.0  # the year 2100
INSTANT = 2.0**-19  # seconds: exact in a Unix time, and still distinct when written to the microsecond


def arrival_after(last: float, now: float) -> float:
    """Rows that arrive together get times an instant apart, so that none looks like a repeat."""
    return max(now, last + INSTANT) if last < now + 1 else now  # else our clock has been set back


def read_time(stamp: object, zone: tzinfo | None, now: float) -> float:
    """Unix seconds from ISO 8601, or from a Unix time in any unit."""
    if type(stamp) is float and 0 <= stamp < LATEST:
        return stamp
    try:
        if isinstance(stamp, str) and (":" in stamp or "T" in stamp):
            time = _read_iso(stamp.strip(), zone, now)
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


def _read_iso(stamp: str, zone: tzinfo | None, now: float) -> float:
    moment = datetime.fromisoformat(stamp)
    if moment.tzinfo:
        return moment.timestamp()
    time = datetime.combine(moment, moment.time(), zone).timestamp()
    if 1800 < now - time < 7200:  # this may be the second pass through autumn's repeated hour
        return moment.replace(tzinfo=zone, fold=1).timestamp()
    return time
