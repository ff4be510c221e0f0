"""Names come from users and the network. Wherever they are written, they must stay text."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

FORMULA = r"^\s*[=+\-@]|^[\t\r]"  # text that a spreadsheet would run


def printable(text: str) -> str:
    """For a terminal, which control characters would steer."""
    safe = text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "ascii"
    return safe.encode(encoding, "backslashreplace").decode(encoding)


def listed(names: Iterable[str], most: int = 12) -> str:
    quoted = [f'"{printable(name[:60])}"' for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def cell_text(text: str) -> str:
    """For a spreadsheet, which would run a formula."""
    return f"'{text}" if re.match(FORMULA, text) else text


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable("" if cell is None else str(cell)) for cell in row] for row in [columns, *rows]]
    print("\n".join(aligned(cells, str.ljust)))


def aligned(rows: Sequence[Sequence[str]], justify: Callable[[str, int], str]) -> list[str]:
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    return ["  ".join(map(justify, row, widths)).rstrip() for row in rows]
