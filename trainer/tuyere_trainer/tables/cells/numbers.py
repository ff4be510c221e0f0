"""Numbers as each country writes them: 1234.5, 1234,5, 1.234,5, 1,234.5 and 1 234,5."""

import polars as pl

from tuyere.errors import TuyereError
from tuyere_trainer.tables.sheet import Sheet

EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # thousands, or three decimals
EXPONENT = r"([eE][-+]?\d+)?$"
WITH_COMMA = r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+" + EXPONENT
POINTED_THOUSANDS = r"^[-+]?[1-9]\d{0,2}(\.\d{3}){1,2}$"  # with three points, it is a network address
WITH_POINT = r"^[-+]?(\d*\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d+)?)" + EXPONENT
ODD = r"^[\s+\-\u2212]*[\d.,\s'\u2019]+([eE][-+]?\d+)?\s*(%|°[CF])?\s*$"
SHOWN_UNIT = r"\s*(%|°[CF])$"  # a spreadsheet saves a number as it shows it
SPACED = r"(\d)[\s'\u2019](\d{3})"


class Numbers:
    """A value that can be read in only one way is. For the rest, the column decides, or else the file."""

    def __init__(self, sheet: Sheet, decimal: str | None) -> None:
        self._given = {"point": ".", "comma": ",", None: None}[decimal]
        self._usual = "," if sheet.separator == ";" else None
        texts = [column for column in sheet.head.head(200) if column.dtype == pl.String]
        cells = pl.concat(texts).str.strip_chars() if texts else pl.Series(dtype=pl.String)
        self._mark = self._given or _evident_mark(cells)

    @property
    def commas(self) -> bool:
        return self._mark == ","

    def read(self, column: pl.Series) -> pl.Series:
        """Null where a cell is no number."""
        plain = column.str.replace(",", ".", literal=True) if self.commas else column
        numbers = plain.cast(pl.Float64, strict=False)
        if numbers.null_count() == column.null_count() and not self.commas:
            return numbers
        doubtful = numbers.is_null() & column.is_not_null()
        if self.commas:
            doubtful |= column.str.contains(".", literal=True)
        rows = doubtful.arg_true()
        if len(rows) and column.gather(rows).unique().str.contains(ODD).any():
            numbers.scatter(rows, self._read_odd(column.gather(rows), column.head(1000)))
        return numbers

    def _read_odd(self, column: pl.Series, others: pl.Series) -> pl.Series:
        texts = column.str.strip_chars().str.replace("\u2212", "-", literal=True).str.replace(SHOWN_UNIT, "")
        texts = texts.str.replace_all(SPACED, "${1}${2}").str.replace_all(SPACED, "${1}${2}")
        comma = texts.str.contains(WITH_COMMA)
        either = texts.str.contains(EITHER)
        mark = self._given or _evident_mark(pl.concat([texts, others])) or self._mark
        doubtful = texts.filter(either & texts.str.contains(",", literal=True))
        if len(doubtful):
            mark = mark or self._usual
        if len(doubtful) and not mark:
            raise TuyereError(
                f'the comma of "{doubtful[0]}" in "{column.name}" may mark decimals or thousands; '
                "give --decimal comma or --decimal point"
            )
        comma = comma | texts.str.contains(POINTED_THOUSANDS) if mark == "," else comma & ~either
        by_comma = texts.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        by_point = texts.str.replace_all(",", "").zip_with(texts.str.contains(WITH_POINT), texts)
        return by_comma.zip_with(comma, by_point).cast(pl.Float64, strict=False)


def _evident_mark(texts: pl.Series) -> str | None:
    clear = texts.filter(~texts.str.contains(EITHER))
    commas = clear.str.contains(WITH_COMMA).sum()
    points = clear.str.contains(WITH_POINT).sum()
    if commas > points:
        return ","
    return "." if points else None
