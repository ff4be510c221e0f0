"""What the sensor checks find out about a whole row, and pass down the detector's chain."""

from tuyere.kernels import Kernel, Record, inline
from tuyere.stages import Stage

PAUSE = 5  # usual gaps, or rows without a reading, after which a change is no jump


class RowContext(Record):
    profile: float  # which of the model's profiles says what is normal for this device
    warm_rows: float  # from which it learns baselines of its own; 0 if it was trained on
    warming: float  # some signal's baseline is still being learnt
    independent: float  # rows are unrelated, so no chart may remember the last
    afresh: float  # this row is: it is independent, or follows a pause
    seconds: float  # since the last row, but no longer than a pause
    days: float  # the same in the days by which the detector adapts; 0 if it does not
    sample: float  # the days that this row stands for, if the slow parts are to take it in; else 0
    day_ends: float  # with this row
    subsiding: float  # the charts say that a gross excursion has just ended


@inline
def profile_of(context: RowContext, profiles: int) -> int:
    """Kept in range, since a model may join its stages in any way."""
    return int(context.profile) if 0 <= context.profile < profiles else 0


@inline
def clip(value: float, size: float) -> float:
    return min(max(value, -size), size)


class DetectorStage(Stage):
    def bind_profiles(self, kernel: Kernel, sizes: dict[str, int] | None = None, /, **given: object) -> None:
        self.bind(kernel, sizes, **given)
        self.require(self.sizes["profiles"] > 0 and self.sizes["signals"] > 0, "it has no profile")
