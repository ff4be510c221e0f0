"""For the kernels that look a value up in a sorted array."""

from tuyere.kernels import F64, inline


@inline
def index_of(wanted: float, values: F64, start: int, stop: int) -> int:
    """Among the values from `start` to before `stop`, or -1. It does not branch on them, for speed."""
    at = int(start)
    count = stop - at
    while count > 1:
        half = count // 2
        at += half * (values[at + half] <= wanted)
        count -= half
    return at if count == 1 and values[at] == wanted else -1
