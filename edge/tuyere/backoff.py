"""How long to wait before trying a broker, a port or a server again."""

from typing import NamedTuple


class Backoff(NamedTuple):
    """Exponential back-off, in seconds."""

    first: float
    longest: float

    def delay(self, failures: int) -> float:
        """The wait after a try, if this many failed in a row before it."""
        return min(self.first * 2.0 ** min(failures, 64), self.longest)  # a larger power could overflow
