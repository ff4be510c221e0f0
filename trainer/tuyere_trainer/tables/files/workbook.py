"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence

import fastexcel
import polars as pl

from tuyere.errors import TuyereError
from tuyere.text import listed
from tuyere_trainer.tables.files.header import HEADER_ROWS, find_header
from tuyere_trainer.tables.sheet import HEAD_ROWS, Sheet

MAX_BLANK_CELLS = 20_000_000  # a larger sheet must have the file size to show for it


def open_workbook(name: str, content: bytes, wanted: str | None, named: Sequence[str]) -> Sheet:
    try:
        book = fastexcel.read_excel(content)
        if wanted and wanted not in book.sheet_names and len(book.sheet_names) > 1:
            raise TuyereError(f'it has no sheet "{wanted}"; give --sheet one of {listed(book.sheet_names)}')
        titles = [wanted] if wanted in book.sheet_names else book.sheet_names
        sheets = (book.load_sheet(title, header_row=None, dtypes="string") for title in titles)
        sheet = max(sheets, key=lambda each: each.height * each.width)
        if sheet.height * sheet.width > max(MAX_BLANK_CELLS, 10 * len(content)):
            raise TuyereError(
                f'its sheet "{sheet.name}" spans {sheet.height:,} rows and {sheet.width:,} columns, '
                "nearly all blank; delete the stray cells far from the table, or save it as CSV"
            )
        cells = sheet.to_polars()
        figures = book.load_sheet(sheet.name, header_row=None, dtypes="float").to_polars()
    except fastexcel.FastExcelError:
        raise TuyereError("it is not a workbook, or is damaged or locked; save it as xlsx or CSV") from None
    # As text, the library rounds numbers to nine places.
    pairs = zip(cells, figures, strict=True)
    cells = pl.DataFrame([x.cast(str).zip_with((x % 1 != 0).fill_null(False), text) for text, x in pairs])
    if cells.width:
        cells = cells.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))
    if not cells.height:
        raise TuyereError(f'its sheet "{sheet.name}" is empty')
    header = find_header(cells.head(HEADER_ROWS).fill_null("").rows(), named)
    frame = cells.slice(header.start)
    frame.columns = header.names
    if len(titles) > 1:
        header.notes.append(f'Read the largest of {len(titles)} sheets, "{sheet.name}" (see --sheet).')
    return Sheet(name, frame.head(HEAD_ROWS), lambda: iter([frame]), header.units, header.notes)
