"""What was heard, as text for people."""

import math
from collections.abc import Iterator, Sequence

from tuyere.formats.unread import ADVICE
from tuyere.listening.fields import FieldStats
from tuyere.listening.survey import Survey, SurveyedStream
from tuyere.text import aligned, counted, listed
from tuyere.times import format_duration

COLUMNS = "Field", "Kind", "Devices", "Every", "Bad", "Lowest", "Highest", "Last"


def summarise(survey: Survey, seconds: float) -> Iterator[str]:
    heard: dict[str, str] = {}
    for name, stream in survey.streams.items():
        if stream.devices:
            yield from _stream(name, stream, seconds)
            if shared := [device for device in stream.devices if heard.setdefault(device, name) != name]:
                yield f"  {shared[0]} is also heard from {heard[shared[0]]}, and is taken for one device."
            yield ""
    for reason, count in survey.drops.most_common():
        if reason != "unwanted-topic":  # tuyere's own, which every subscription passes over
            verb = "Counted" if reason == "bad-time" else "Dropped"
            yield f"{verb} {count:,} as {reason}" + (f": {ADVICE[reason]}" if reason in ADVICE else "")


def _stream(name: str, stream: SurveyedStream, seconds: float) -> Iterator[str]:
    messages = stream.formats.total()
    formats = ", ".join(format for format, _ in stream.formats.most_common())
    where = ", ".join(stream.context.filters) or name
    rate = f"{messages / seconds:,.0f}" if messages >= 100 * seconds else f"{messages / seconds:.3g}"
    yield f"{where}: {formats}, {counted(messages, 'message')}, {rate} a second"
    yield f"  Devices: {listed(sorted(stream.devices), most=8)}"
    if stream.learnt.get("time_field") == "":
        yield "  Its times are no dates, so readings are dated by their arrival."
    if example := next(filter(None, (field.with_comma for field in stream.fields.values())), None):
        yield f"  {listed([example])} is taken for one value. If it is two, name them with --columns."
    rows = [COLUMNS, *map(_field, stream.fields.values())]
    yield from (f"  {line}" for line in aligned(rows, str.ljust))


def _field(field: FieldStats) -> Sequence[str]:
    devices = len(field.time_of)
    every = format_duration(field.spanned / (field.count - devices)) if field.count > devices else "once"
    values = map(_shown, (field.low, field.high, field.last))
    return field.name, field.kind, f"{devices:,}", every, f"{field.bad:,}", *values


def _shown(value: float | str) -> str:
    if isinstance(value, str):
        return value[:24]
    return f"{value:.6g}" if math.isfinite(value) else ""
