"""Names come from users and the network. Wherever they are written, they must stay text."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, zip_longest

FORMULA = r"^\s*[=+\-@]|^[\t\r]"  # text that a spreadsheet would run
NEAR = 0.6  # the share of two names that must match
MAX_CHOICES = 500  # that are compared with a name


def printable(text: str) -> str:
    """For a terminal, which control characters would steer."""
    safe = text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "ascii"
    return safe.encode(encoding, "backslashreplace").decode(encoding)


def listed(names: Iterable[str], most: int = 12) -> str:
    quoted = [f'"{printable(name[:60])}"' for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A clause that suggests the nearest of them, whatever their case or path; or nothing."""
    from difflib import SequenceMatcher  # late, since a gateway seldom needs it

    def likeness(choice: str) -> float:
        forms = {choice, choice.rpartition("/")[2]}
        return max(
            SequenceMatcher(None, name[:100].casefold(), form[:100].casefold()).ratio() for form in forms
        )

    ranked = sorted((-likeness(choice), choice) for choice in islice(choices, MAX_CHOICES) if choice != name)
    near = [choice for unlike, choice in ranked[:2] if -unlike >= max(NEAR, -ranked[0][0] - 0.05)]
    return f"; did you mean {' or '.join(listed([choice]) for choice in near)}?" if near else ""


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
