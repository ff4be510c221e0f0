"""What a recipe may put in a report. Parts are data; all text in them is shown as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Verdict:
    """A sentence that the reader must not miss. It is printed on the terminal too."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Table:
    """Figures, printed on the terminal too. With `shaded`, cells are tinted by their share of the row."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]
    note: str = ""
    shaded: bool = False


@dataclass(frozen=True)
class Timeline:
    """Series over time, of any length: drawing thins them and keeps their peaks. NaN leaves a gap."""

    title: str
    time: ArrayLike
    lines: Mapping[str, ArrayLike]
    dots: Mapping[str, ArrayLike] = field(default_factory=dict)
    band: tuple[ArrayLike, ArrayLike] | None = None
    limits: Mapping[str, float] = field(default_factory=dict)
    spans: Mapping[str, ArrayLike] = field(default_factory=dict)  # masks, such as alarms and labelled events
    dated: bool = True  # else time is in plain seconds
    note: str = ""
    ceiling: float | None = None  # higher values are drawn at the top, so that a spike cannot hide a limit


@dataclass(frozen=True)
class Plot:
    """y against x, such as a ROC curve, or predictions against the truth."""

    title: str
    x_label: str
    y_label: str
    series: Mapping[str, tuple[ArrayLike, ArrayLike]]
    style: Literal["lines", "dots"] = "lines"
    diagonal: bool = False
    note: str = ""


@dataclass(frozen=True)
class Bars:
    title: str
    values: Mapping[str, float]
    note: str = ""


Part = Verdict | Table | Timeline | Plot | Bars
