"""The flags of every command that reads a table."""

from dataclasses import dataclass

from tuyere.options import option


@dataclass(frozen=True)
class TableOptions:
    time: str | None = option("the time column, if it is not found by itself", None, metavar="COL")
    device: str | None = option("the column that says which device a row is from", None, metavar="COL")
    ignore: tuple[str, ...] = option("a column to leave out; may be repeated", (), metavar="COL")
    zone: str | None = option(
        "the zone of times that have no offset, like Europe/Berlin", None, metavar="NAME"
    )
    day_first: bool = option("read 01/02/2026 as the first of February", False)
    month_first: bool = option("read 01/02/2026 as January the second", False)
    decimal: str | None = option(
        "the decimal mark, where 1,234 leaves it open", None, choices=("point", "comma")
    )
    encoding: str | None = option(
        "the code page of text that is not Unicode, if not cp1252", None, metavar="NAME"
    )
    sheet: str | None = option("the sheet of a workbook, if not its largest", None, metavar="NAME")
    tag_column: str | None = option("in a tall table, the column of signal names", None, metavar="COL")
    value_column: str | None = option("in a tall table, the column of their values", None, metavar="COL")
    good_code: str | None = option("what a quality column holds for a good reading", None, metavar="CODE")


@dataclass(frozen=True)
class Roles:
    """What a task already knows of the columns that it wants."""

    required: tuple[str, ...] = ()  # the lack of one is an error that lists the columns there are
    text: tuple[str, ...] = ()  # if present: read as codes, with their spelling kept, even if all are numbers
    numeric: tuple[str, ...] = ()  # if present: read as numbers, any text being a bad reading
    batch: str | None = None  # time order is kept within each of its values
    events: bool = False  # rows stand alone: they stay in the file's order, and none is a repeat
    lenient: bool = False  # the options were chosen for another table, so their columns may be lacking

    @property
    def named(self) -> tuple[str, ...]:
        """These are signals, whatever their names suggest."""
        return tuple(dict.fromkeys([*self.required, *self.text, *self.numeric, *filter(None, [self.batch])]))
