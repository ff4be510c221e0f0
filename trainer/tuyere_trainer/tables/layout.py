"""What each column of a sheet is for."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from operator import methodcaller

import numpy as np

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.text import listed
from tuyere_trainer.tables import vocabulary as known
from tuyere_trainer.tables.cells.dates import DOTTED_CLOCK, UNIX_SIZE, is_date, is_time_of_day
from tuyere_trainer.tables.cells.qualities import sample_code
from tuyere_trainer.tables.recording import Clock, Roles, TableOptions
from tuyere_trainer.tables.sheet import Sheet, as_text, suggestions
from tuyere_trainer.tables.vocabulary import plain, time_rank

QUALITY_OF = re.compile(r"(.+?)[\W_]*(?:quality|qual|status|(?<=[\W_])q)\W*", re.IGNORECASE)
VALUE_OF = re.compile(r"(.+?)[\W_]*(?:value|val|pv)\W*", re.IGNORECASE)


@dataclass
class SheetLayout:
    sheet: Sheet
    time: str | None = None
    time_of_day: str | None = None  # where `time` holds only the date, or there is no date
    milliseconds: str | None = None
    device: str | None = None
    tag: str | None = None  # this and the next three only in a tall table
    value: str | None = None
    unit: str | None = None
    quality: str | None = None
    # In a wide table, for each quality column: a code that shows its kind, and the signals that it judges.
    qualities: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def times(self) -> list[str]:
        return [name for name in (self.time, self.time_of_day, self.milliseconds) if name]

    def signals(self, columns: Iterable[str] | None = None) -> list[str]:
        """Those of the columns, by default the sheet's first ones, that have no other use."""
        columns = self.sheet.head.columns if columns is None else columns
        taken = {*self.times, self.device, self.tag, self.value, self.unit, self.quality}
        taken |= self.qualities.keys() | self.left_out.keys()
        return [name for name in columns if name not in taken]

    def notes(self, clock: Clock, options: TableOptions) -> list[str]:
        """What was decided, for the user."""
        how = {
            "utc": f"in {options.zone} where it has no offset" if options.zone else "in UTC",
            "local": "a local clock (--zone says whose)",
            "seconds": "counting seconds",
            "rows": "",
        }[clock]
        if options.day_first or options.month_first:
            how += ", day first" if options.day_first else ", month first"
        time = f"{listed(self.times)}, {how}" if self.times else "none, so rows are a second apart"
        notes = [f"Time: {time}."]
        if self.device:
            notes.append(f'Device: "{self.device}".')
        elif options.device:
            notes.append(f'Device: there is no column "{options.device}", so all rows are from one.')
        if self.tag:
            quality = f', quality in "{self.quality}"' if self.quality else ""
            notes.append(f'Tall: names in "{self.tag}", readings in "{self.value}"{quality}.')
        if self.qualities:
            notes.append(f"Quality: {listed(self.qualities, 6)}.")
        return notes + self.sheet.notes


def find_layouts(sheet: Sheet, options: TableOptions, roles: Roles) -> list[SheetLayout]:
    """One, unless the sheet is a trend export in which every signal has a time column of its own."""
    flagged = (options.time, options.device, options.tag_column, options.value_column, *options.ignore)
    sheet = _spelt_as(sheet, [*roles.named, *filter(None, flagged)])
    names = [name for name in sheet.head.columns if name not in options.ignore]
    dated = [name for name in names if _mostly(sheet, name, is_date) and not _is_clock(sheet, name)]
    if len(dated) > 1 and dated == names[::2] and len(names) % 2 == 0 and not (options.time or roles.events):
        pairs = [names[j : j + 2] for j in range(0, len(names), 2)]
        return [SheetLayout(sheet.changed(methodcaller("select", pair)), time=pair[0]) for pair in pairs]
    layout = SheetLayout(sheet, left_out={n: "--ignore names it" for n in options.ignore if n in sheet.head})
    free = [name for name in names if name not in roles.named and name not in flagged]
    layout.device = _given(sheet, "--device", options.device, roles) or _named(free, known.DEVICE_NAMES)
    tag = _given(sheet, "--tag-column", options.tag_column, roles) or _named(free, known.TAG_NAMES)
    _find_time(layout, _given(sheet, "--time", options.time, roles), tag, free, dated)
    if options.time and not layout.times:
        _given(sheet, "--time", options.time, Roles())
    for name in layout.signals(free):
        if name in dated:
            layout.left_out[name] = f'it holds dates, and "{layout.times[0]}" is the time'
    _find_tall(layout, layout.signals(name for name in names if name not in flagged), options, roles)
    if not layout.tag:
        _find_qualities(layout, layout.signals(free), layout.signals(names), options.good_code)
    return [layout]


def _spelt_as(sheet: Sheet, wanted: Sequence[str]) -> Sheet:
    """A name that was asked for also finds its column in another letter case."""
    lacking = {name.strip().casefold(): name for name in wanted if name not in sheet.head}
    others = (name for name in sheet.head.columns if name.casefold() in lacking and name not in wanted)
    renamed = {name: lacking.pop(name.casefold()) for name in others}
    if not renamed:
        return sheet
    units = {renamed.get(name, name): unit for name, unit in sheet.units.items()}
    return replace(sheet.changed(lambda frame: frame.rename(renamed, strict=False)), units=units)


def _given(sheet: Sheet, flag: str, name: str | None, roles: Roles) -> str | None:
    if name is None or name in sheet.head:
        return name
    if not roles.lenient:
        others = suggestions(sheet.head.columns, name)
        raise TuyereError(f'it has no column "{name}"; give {flag} one of {others}')
    return None


def _named(names: Sequence[str], candidates: Iterable[str]) -> str | None:
    found = {plain(name): name for name in reversed(names)}
    return next((found[each] for each in candidates if each in found), None)


def _mostly(sheet: Sheet, name: str, test: Callable[[str], bool]) -> bool:
    if sheet.head[name].dtype.is_numeric():
        return False
    examples = sheet.examples(name, 9)
    return 2 * sum(map(test, examples)) > len(examples)


def _find_time(
    layout: SheetLayout, given: str | None, tag: str | None, free: list[str], dated: list[str]
) -> None:
    sheet = layout.sheet
    rank = cache(time_rank)
    asked = [given] if given else []
    free = asked + free
    named = [name for name in free if rank(name) is not None and not _is_measured(sheet, name)]
    named = [name for name in named if name != known.WINCC_SERIAL or not dated]
    named.sort(key=lambda name: rank(name) or 0)
    dated = [name for name in asked + named + free if name in dated]
    clocks = [name for name in dict.fromkeys(asked + named) if _is_clock(sheet, name)]
    chosen = given or next(iter(dated + named), None)
    if chosen is None:
        return
    if chosen not in clocks:
        layout.time = chosen
    elif dated:
        layout.time = dated[0]
    if layout.time is None or (layout.time in dated and _only_days(sheet, layout.time)):
        beside = clocks or [name for name in free if _is_clock(sheet, name)]
        layout.time_of_day = next(iter(beside), None)
    if layout.time in dated and not (given or layout.time_of_day):
        series = [name for name in (layout.device, tag) if name]
        layout.time = _finer_than_days(sheet, dated[0], series, [*dated[1:], *named], dated)
    milliseconds = _named(free, known.MILLISECOND_NAMES)
    if layout.time in dated and milliseconds:
        if _figures(sheet, milliseconds).max(initial=0) < 1000:
            layout.milliseconds = milliseconds
        else:
            layout.left_out[milliseconds] = "it is an uptime"
    for name in named:
        if name not in layout.times and name not in dated:
            layout.left_out[name] = f'it is another time, and "{layout.times[0]}" is taken'


def _finer_than_days(
    sheet: Sheet, chosen: str, series: list[str], others: list[str], dated: list[str]
) -> str:
    """Rows of one series that had only their day for a time would pass for repeats of each other."""
    rows = sheet.head.drop_nulls(chosen)
    if not _only_days(sheet, chosen) or rows[[chosen, *series]].n_unique() == rows.height:
        return chosen
    others = [name for name in others if rows[name].n_unique() > 1]  # unlike the time of the export
    for name in others:
        if name in dated and not _only_days(sheet, name):
            return name
        if name not in dated and _figures(sheet, name).max(initial=0) > UNIX_SIZE:
            return name
    if counts := [name for name in others if name not in dated and len(_figures(sheet, name))]:
        raise TuyereError(
            f'"{chosen}" holds only days, and "{counts[0]}" is no time of day like 08:15:00; '
            "write it so, or give one of the two to --time"
        )
    return chosen


def _figures(sheet: Sheet, name: str) -> Floats:
    return as_text(sheet.head[name]).str.strip_chars().cast(float, strict=False).drop_nulls().to_numpy()


def _is_clock(sheet: Sheet, name: str) -> bool:
    """18.05.00 is a time of day only beside a date, which it could otherwise be."""
    if _mostly(sheet, name, is_time_of_day):
        return True
    if time_rank(name) is None or not _mostly(sheet, name, lambda text: bool(re.match(DOTTED_CLOCK, text))):
        return False
    return not plain(name).startswith("dat") and any(plain(n).startswith("dat") for n in sheet.head.columns)


def _is_measured(sheet: Sheet, name: str) -> bool:
    """`TS` may be total solids."""
    if plain(name) not in known.UNSURE_NAMES:
        return False
    figures = _figures(sheet, name)
    steps = np.diff(figures)
    return len(steps) > 0 and figures.max() < 1e7 and (steps > 0).sum() <= 9 * (steps < 0).sum()


def _only_days(sheet: Sheet, name: str) -> bool:
    examples = sheet.examples(name, distinct=True)  # a tall table may begin with many rows at midnight
    return not any(re.search(r"[1-9]\d?:\d|:0?[1-9]", example) for example in examples)


def _find_tall(layout: SheetLayout, names: list[str], options: TableOptions, roles: Roles) -> None:
    sheet = layout.sheet
    free = [name for name in names if name not in roles.named]
    likely = _named(names, known.TAG_NAMES)
    if likely and len(free) < len(names):
        tags = as_text(sheet.head[likely])  # a tag may be called `value`, too
        free = [name for name in names if name in free or (tags == name).any()]
    tag = _given(sheet, "--tag-column", options.tag_column, roles)
    value = _given(sheet, "--value-column", options.value_column, roles)
    told = bool(tag or value)
    tag = tag or _named(free, known.TAG_NAMES)
    value = value or _named(free, known.VALUE_NAMES)
    if told and not (tag and value and layout.times):
        raise TuyereError("a tall table needs three columns; give --time, --tag-column and --value-column")
    if not (tag and value and layout.times) or (roles.events and not told):
        return
    unit = _named(free, known.UNIT_NAMES)
    quality = _named(free, known.QUALITY_NAMES)
    others = [name for name in free if name not in (tag, value, unit, quality)]
    # `channel` and `state` may as well be two signals of a wide table.
    numbered = all(example.isdigit() for example in sheet.examples(tag)) and plain(tag) != "tagid"
    mere_state = plain(value) == "state" and plain(tag) != "entityid"
    if others and not told and (numbered or mere_state):
        return
    if others and not layout.device:
        batch = [name for name in names if name == roles.batch]
        _refuse_unnamed_devices(sheet, [*batch, *layout.times, tag], others)
    layout.tag = tag
    layout.value = value
    layout.unit = unit
    layout.quality = quality
    layout.left_out |= dict.fromkeys(others, f'the readings of this tall table are in "{value}"')


def _refuse_unnamed_devices(sheet: Sheet, key: list[str], others: list[str]) -> None:
    """Of the readings that share a name and a time, only one would be kept."""

    def distinct(*names: str) -> int:
        return sheet.head[list(names)].n_unique()

    readings = distinct(*key)
    if readings >= 0.8 * sheet.head.height:
        return
    for name in others:
        lasting = distinct(*key[:-1], name) >= 2 * distinct(name)  # unlike a row number, or a finer time
        if lasting and readings < 0.8 * distinct(*key, name):
            raise TuyereError(
                f'only "{name}" tells apart readings with one name and time; give it to --device or --ignore'
            )


def _find_qualities(layout: SheetLayout, free: list[str], signals: list[str], good_code: str | None) -> None:
    stems = {found[1]: found.string for found in map(VALUE_OF.fullmatch, signals) if found}
    stems |= {name: name for name in signals}
    for name in free:
        paired = QUALITY_OF.fullmatch(name)
        if paired and paired[1] in stems:
            judged = [stems[paired[1]]]
        elif plain(name) in ("quality", "opcquality"):
            judged = [other for other in signals if other != name]
        else:
            continue
        examples = layout.sheet.examples(name)
        distinct = layout.sheet.examples(name, distinct=True)
        if sample := sample_code(examples, distinct, good_code):
            layout.qualities[name] = sample, judged
