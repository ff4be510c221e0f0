"""Which signal is to blame for a residual that is out.

A faulty signal upsets its own residual, and those of the signals that it helps to predict. So a residual is
*explained* by one of its regressors if that one's own departure, times its weight, accounts for half of it.
If two explain each other, the one that is further out by its own yardstick is blamed, and both if they are
close.
"""

from tuyere.kernels import F64, I32, Record, inline
from tuyere.stages.detector.features import influence, source_of

EXPLAINED = 0.25  # of a mean square
CLOSE = 1.3  # a ratio of surprises


class Suspect(Record):
    excess: float  # the mean square of its residual, beyond the usual
    surprise: float  # the same in its own variances, with that of its level
    blame: float  # the strongest evidence that is put down to it


@inline
def explains(terms: I32, weights: F64, suspects: Suspect, source: int, j: int) -> bool:
    moved = influence(terms[j], weights[j], source, len(suspects))
    return moved * moved * suspects[source].excess > EXPLAINED * suspects[j].excess


@inline
def assign_blame(terms: I32, weights: F64, suspects: Suspect, j: int, evidence: float) -> None:
    """For the evidence of signal `j`'s residual. `terms` and `weights` are one profile's."""
    signals = len(suspects)
    culprit = j
    for term in terms[j]:
        source = source_of(term, signals) if term >= 0 else -1
        if source < 0 or not explains(terms, weights, suspects, source, j):
            continue
        cleared = not explains(terms, weights, suspects, j, source)
        if (cleared and culprit == j) or suspects[source].surprise > suspects[culprit].surprise:
            culprit = source
    suspects[culprit].blame = max(suspects[culprit].blame, evidence)
    close = CLOSE * suspects[j].surprise > suspects[culprit].surprise
    if close and culprit != j and explains(terms, weights, suspects, j, culprit):
        suspects[j].blame = max(suspects[j].blame, evidence)
