"""Dates and times as text. The shape of a value gives its format, and polars does the parsing."""

import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import polars as pl

from tuyere.block import Floats, Mask
from tuyere.errors import TuyereError

CLOCK = re.compile(
    r"(?<![\d:])\d\d?:\d\d?(?P<second>:\d\d?)?(?P<fraction>\.\d+)?(?P<half> ?[ap]m\b)?"
    r"(?P<offset> ?(?:(?:utc|gmt)? ?[+-]\d\d(?::?\d\d)?$|z$|utc\b|gmt\b))?",
    re.IGNORECASE,
)
COMPACT = re.compile(
    r"(?:19|20)\d{6}(?:(?P<gap>[T _]?)(?P<clock>\d{4})(?P<second>\d\d(?:\.\d+)?)?(?P<offset>Z|[+-]\d{4})?)?"
)
MONTH = re.compile(r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", re.IGNORECASE)
WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)
# What may be left of a date once its fields are marked. `@` is the clock, which a zone's initials may follow.
SKELETON = re.compile(
    r"(%A,? )?(%[Ydm]([-/.]) ?%[dm]\3 ?%[dYy]\.?|%Y年%m月%d日|%[Yd]\.?[-/ ]?%B[-/ ,]*%[dYy]"
    r"|%B[- ]%d[-, ]+%[Yy])"
    r"([T_, -]+@( [A-Z]{3,5})?)?|%A %B %d @( [A-Z]{3,5})? %Y|@[, ]+%[Ydm][-/.]%[dm][-/.]%[dY]"
)
DAY_AND_MONTH = r"(?:^|\s)(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?:\D|$)"
# Excel adds a day of 1899 to a bare time.
TIME_OF_DAY = r"(?i)^(?:1899-12-3[01] )?(\d+):(\d\d?)(?::(\d\d?(?:[.,]\d+)?))? ?([ap]m)?$"
ODD_FRACTION = r"(\d:\d\d:\d\d)[,:](\d+)"
DOTTED_CLOCK = r"(\d\d?)\.(\d\d)\.(\d\d)$"
END_OF_DAY = r"([ T])24(:00(?::00)?(?:\.0+)?(?:$|[^:.\d]))"  # as meters write the next midnight
ANY_FIGURE = str.maketrans("123456789", "0" * 9)
MAX_FORMATS = 20  # in one column
UNIX_SIZE = 5e8  # 1985. Smaller numbers count from some other start.
EARLIEST = -2.2e9  # 1900. Before it lie null dates, and years that were read from two digits.


def date_format(text: str, day_first: Callable[[], bool]) -> tuple[str, bool] | None:
    """The strptime format of a value, and whether it says its zone."""
    if compact := COMPACT.fullmatch(text):
        parts = {"clock": f"{compact['gap']}%H%M", "second": "%S%.f", "offset": "%#z"}
        return "%Y%m%d" + "".join(parts[name] for name in parts if compact[name]), bool(compact["offset"])
    if len(text) > 50 or "@" in text or "%" in text:
        return None
    clock = ""
    zoned = False
    if found := CLOCK.search(text):
        clock = ("%I:%M" if found["half"] else "%H:%M") + (":%S%.f" if found["second"] else "")
        clock += re.sub(r"\w+", "%p", found["half"] or "")
        clock += re.sub(r"[+-].*|[zZ]$", "%#z", found["offset"] or "")
        text = f"{text[: found.start()]}@{text[found.end() :]}"
        zoned = bool(found["offset"])
    figures = re.findall(r"[0-9]+", text)
    text, named = MONTH.subn("%B", WEEKDAY.sub("%A", text))
    if len(figures) + named != 3 or not figures or any(len(each) not in (1, 2, 4) for each in figures):
        return None
    year_first = len(figures[0]) == 4
    if not year_first and len(figures[-1]) == 1:
        return None
    year = "Y" if len(figures[-1]) == 4 else "y"
    month = "" if named else "m"
    fields = iter(f"Y{month}d" if year_first else f"d{month}{year}")
    text = re.sub(r"[0-9]+", lambda _: f"%{next(fields)}", text)
    if not SKELETON.fullmatch(text):
        return None
    if not (year_first or named or day_first()):
        text = re.sub("%d(.+)%m", r"%m\1%d", text)
    return text.replace("@", clock), zoned


def is_date(text: str) -> bool:
    """Bare figures such as 20260310 are not taken for one."""
    if not 6 <= len(text) <= 50 or text.replace(".", "", 1).isdigit():
        return False
    return _is_date(text[:2] + text[2:].translate(ANY_FIGURE))  # only a century's own figures matter


@lru_cache(maxsize=4096)
def _is_date(text: str) -> bool:
    text = re.sub(" " + DOTTED_CLOCK, r" \1:\2:\3", re.sub(ODD_FRACTION, r"\1.\2", text))
    return date_format(text, lambda: True) is not None


def is_time_of_day(text: str) -> bool:
    return ":" in text and re.match(TIME_OF_DAY, text) is not None


def read_dates(column: pl.Series, day_first: Callable[[], bool]) -> tuple[Floats, Mask]:
    """Seconds since 1970, NaN where unreadable, and for each whether it lacks a zone."""
    runs = column.rle() if column.head(100).n_unique() < 50 else None  # a tall table repeats each time
    texts = column if runs is None else runs.struct.field("value")
    first = texts.drop_nulls().head(1).to_list()
    seconds, zoned = _parse(texts, first[0] if first else "", day_first)
    local = np.full(len(texts), not zoned)
    unread = np.flatnonzero(np.isnan(seconds))
    if len(unread):  # in other formats than the first, so each shape of value is tried
        odd = texts.gather(unread).str.strip_chars().str.replace(ODD_FRACTION, "${1}.${2}")
        odd = odd.str.replace(" " + DOTTED_CLOCK, " ${1}:${2}:${3}")
        day_ends = odd.str.contains(END_OF_DAY).fill_null(False).to_numpy()
        odd = odd.str.replace(END_OF_DAY, "${1}00${2}")
        shapes = odd.str.replace_all(r"\d{4,}", "#").str.replace_all(r"\d+", "0")
        shapes = shapes.str.replace_all("[a-z]+", "a")
        for shape in shapes.drop_nulls().value_counts(sort=True).to_series().head(MAX_FORMATS):
            alike = (shapes == shape).arg_true()
            where = unread[alike.to_numpy()]
            seconds[where], zoned = _parse(odd.gather(alike), odd[alike[0]], day_first)
            local[where] = not zoned
            failed = odd.gather(alike).filter(np.isnan(seconds[where]))
            if len(failed):
                _refuse_other_order(failed, day_first)
        seconds[unread[day_ends]] += 86_400
    if runs is None:
        return seconds, local
    lengths = runs.struct.field("len").to_numpy()
    return np.repeat(seconds, lengths), np.repeat(local, lengths)


def _parse(texts: pl.Series, example: str, day_first: Callable[[], bool]) -> tuple[Floats, bool]:
    found = date_format(example, day_first)
    if not found:
        return np.full(len(texts), np.nan), False
    dates = texts.str.to_datetime(found[0], time_unit="us", strict=False, cache=False)
    seconds = dates.to_physical().to_numpy() / 1e6
    return np.where(seconds < EARLIEST, np.nan, seconds), found[1]


def _refuse_other_order(failed: pl.Series, day_first: Callable[[], bool]) -> None:
    readable = np.isfinite(_parse(failed, failed[0], lambda: not day_first())[0])
    if readable.any():
        used, other = ("day", "month") if day_first() else ("month", "day")
        raise TuyereError(
            f'"{failed[int(readable.argmax())]}" cannot be read {used} first; '
            f"give --{other}-first, or export all the dates in one order"
        )


def read_times_of_day(column: pl.Series) -> Floats:
    """Seconds since midnight, or since the start where the hours run past 24."""
    texts = column.str.strip_chars().str.replace(DOTTED_CLOCK, "${1}:${2}:${3}")
    fields = texts.str.extract_groups(TIME_OF_DAY).struct.unnest()
    hours = pl.nth(0).cast(float)
    half = pl.nth(3).str.to_lowercase()
    hours = pl.when(half.is_null()).then(hours).otherwise(hours % 12 + 12 * (half == "pm"))
    seconds = pl.nth(2).str.replace(",", ".").cast(float).fill_null(0)
    total = 3600 * hours + 60 * pl.nth(1).cast(float) + seconds
    return fields.select(total).to_series().to_numpy(writable=True)
