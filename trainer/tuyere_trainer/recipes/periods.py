"""Periods as users write them: FROM..TO."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np

from tuyere.block import Mask
from tuyere.errors import TuyereError
from tuyere.times import find_zone, parse_duration, unix_scale
from tuyere_trainer.modelling.findings import RowsLeftOut, emit
from tuyere_trainer.report.charts import format_moment
from tuyere_trainer.tables import Recording


def not_excluded(recording: Recording, periods: Sequence[str]) -> Mask:
    rows = np.ones(len(recording), bool)
    for period in periods:
        within = rows_within(period, recording)
        emit(RowsLeftOut(int(within.sum()), f"in {period}"))
        rows &= ~within
    if not rows.any():
        raise TuyereError("--exclude leaves no row to learn from; shorten it")
    return rows


def rows_within(period: str, recording: Recording) -> Mask:
    """Both ends are included, and either may be left open. A date alone stands for its whole day."""
    first, dots, last = (part.strip() for part in period.partition(".."))
    form = "2026-03-01..2026-03-04T06:00" if recording.dated else "600..900, in the table's seconds"
    try:
        start = _moment(first, recording, closing=False) if first else -math.inf
        end = _moment(last, recording, closing=True) if last else math.inf
    except (ValueError, OverflowError):
        dots = ""
    if not dots:
        raise TuyereError(f'"{period}" is not a period; write it like {form}')
    if start > end:
        raise TuyereError(f'the period "{period}" ends before it starts; swap its ends')
    ends = float(recording.time.min()), float(recording.time.max())
    if end < ends[0] or start > ends[1]:
        span = " to ".join(format_moment(at) if recording.dated else f"{at:.15g}" for at in ends)
        raise TuyereError(f'the period "{period}" lies outside the table, which runs from {span}')
    return (recording.time >= start) & (recording.time <= end)


def period_of(recording: Recording, start: float, end: float) -> str:
    """As `rows_within` reads it."""
    if not recording.dated:
        return f"{start:.15g}..{end:.15g}"
    offset = "Z" if recording.clock == "utc" else ""
    ends = math.floor(start), math.ceil(end)
    return "..".join(format_moment(at, "%Y-%m-%dT%H:%M" + ":%S" * bool(at % 60)) + offset for at in ends)


def _moment(text: str, recording: Recording, closing: bool) -> float:
    if not recording.dated:
        return float(text) if text[-1].isdigit() else parse_duration(text)
    if text.replace(".", "", 1).isdigit() and float(text) >= 1e8:
        return float(text) / unix_scale(float(text))
    moment = datetime.fromisoformat(text)
    zone = recording.options.zone
    if closing and len(text) <= len("2026-03-01"):
        moment += timedelta(days=1, microseconds=-1)
    if moment.tzinfo and recording.clock == "local":
        raise TuyereError(f'"{text}" has an offset and the table\'s times have none; drop it, or give --zone')
    return moment.replace(tzinfo=moment.tzinfo or (find_zone(zone) if zone else UTC)).timestamp()
