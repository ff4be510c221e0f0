"""Durations, zones, and the times in payloads and tables."""

import math
from contextlib import suppress
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from fuzz.decoding import NOW
from tuyere.errors import PayloadError, TuyereError
from tuyere.formats.timestamps import LATEST, read_time
from tuyere.times import find_zone, format_duration, format_time, parse_duration
from tuyere_trainer.tables.cells.dates import is_date, is_time_of_day, read_dates, read_times_of_day

BERLIN = ZoneInfo("Europe/Berlin")


def seeds() -> list[bytes]:
    texts = (
        "90|1.5 hours|250ms|Europe/Berlin|1773130500000|2026-10-25T02:30:00.5|2026-03-10 08:15:00+01:00|"
        "Tue, 10 Mar 2026 8:15 PM GMT|13.03.26 08.15.00|20260310T081500Z|Tue Mar 10 08:15:00 CET 2026|"
        "2026-03-10 24:00|25:15:00,5"
    )
    return texts.encode().split(b"|")


def check(data: bytes) -> None:
    text = data.decode(errors="replace")
    with suppress(TuyereError):
        seconds = parse_duration(text)
        assert 0 <= seconds < math.inf and format_duration(seconds)
    with suppress(TuyereError):
        find_zone(text)
    with suppress(PayloadError):
        time = read_time(text, BERLIN, NOW)
        assert 0 <= time < LATEST and abs(read_time(format_time(time), None, NOW) - time) < 0.001
    if is_date(text):
        with suppress(TuyereError):
            assert not np.isinf(read_dates(pl.Series([text]), lambda: True)[0]).any()
    if is_time_of_day(text):
        assert not read_times_of_day(pl.Series([text]))[0] < 0
