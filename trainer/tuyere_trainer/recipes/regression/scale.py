"""Between a target and what estimators are fitted to."""

from typing import NamedTuple

import numpy as np

from tuyere.block import Floats


class Scale(NamedTuple):
    """Standardises the target or, if `rooted`, the square root of its height above `origin`."""

    rooted: bool
    origin: float
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, target: Floats, rooted: bool) -> "Scale":
        bare = cls(rooted, float(target.min() - 0.05 * target.std()))
        values = bare.forth(target)
        return bare._replace(centre=float(values.mean()), spread=float(values.std()) or 1.0)

    def forth(self, target: Floats) -> Floats:
        return ((np.sqrt(target - self.origin) if self.rooted else target) - self.centre) / self.spread

    def back(self, fitted: Floats) -> Floats:
        values = fitted * self.spread + self.centre
        return np.maximum(values, 0) ** 2 + self.origin if self.rooted else values
