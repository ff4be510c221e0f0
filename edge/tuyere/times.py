"""Durations, zones and times as users write and read them."""

import math
import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tuyere.errors import TuyereError

SECONDS: dict[str, float] = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 604_800),
    "month": 2_629_800,
    "year": 31_557_600,
}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LAST_TIME = 253_402_128_000.0  # late in the year 9999, where datetime ends


def parse_duration(text: str | float) -> float:
    """Seconds in `90`, `90s`, `15min` or `24h`."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(ms|[a-z]+?)?s?", str(text).strip().lower())
    if not match or (match[2] or "s") not in SECONDS:
        raise TuyereError(f'"{text}" is not a duration; write seconds, or for example 90s, 15min or 24h')
    seconds = float(match[1]) * SECONDS[match[2] or "s"]
    if seconds > 1000 * SECONDS["year"]:
        raise TuyereError(f'"{text!s:.40}" is over 1,000 years, which is too long for a duration')
    return seconds


def format_duration(seconds: float) -> str:
    for unit, least in (("days", 2 * 86_400), ("h", 2 * 3600), ("min", 120)):
        if seconds >= least:
            return f"{seconds / SECONDS[unit.removesuffix('s')]:.0f} {unit}"
    return f"{seconds:.3g} s"


def find_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise TuyereError(f'unknown time zone "{name}"; write it like Europe/Berlin or UTC') from None


def unix_scale(size: float) -> float:
    """Units to a second, for a numeric time whose size may show milli-, micro- or nanoseconds."""
    for scale in (1e9, 1e6, 1e3):
        if size >= 1e8 * scale:
            return scale
    return 1.0


def format_time(seconds: float) -> str:
    """ISO 8601 in UTC, to the millisecond."""
    milliseconds = math.floor(1000 * min(max(seconds, 0), LAST_TIME) + 0.5)
    moment = EPOCH + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Duration(float):
    """Seconds, in a setting that users may also write as `15min`."""
