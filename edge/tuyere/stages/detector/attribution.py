"""Which signal is to blame for a residual that is out.

A faulty signal upsets its own residual, and those of the signals that it helps to predict. So a residual is
*explained* by one of its regressors if that one's own departure, times its weight, accounts for half of it.
That departure must be more than chance, and not itself explained by a third signal. If two explain each
other, the one that is further out by its own yardstick is blamed, and both if they are close.
"""

from tuyere.kernels import F64, I32, Record, inline
from tuyere.stages.detector.features import influence, source_of

EXPLAINED = 0.5  # of a departure
CHANCE = 3.0  # a surprise that a sound signal seldom passes
CLOSE = 1.3  # a ratio of surprises


class Suspect(Record):
    excess: float  # the mean square of its residual, beyond the usual
    surprise: float  # the same in its own variances, with that of its level
    blame: float  # the strongest evidence that is put down to it
    witness: float  # the signal whose residual gave that


@inline
def explains(terms: I32, weights: F64, suspects: Suspect, source: int, j: int) -> bool:
    if source < 0 or suspects[source].surprise < CHANCE:
        return False
    moved = influence(terms[j], weights[j], source, len(suspects))
    return moved * moved * suspects[source].excess > EXPLAINED * EXPLAINED * suspects[j].excess


@inline
def is_victim(terms: I32, weights: F64, suspects: Suspect, j: int, spared: int) -> bool:
    """Whether a signal that is further out explains it, other than the one that is `spared`."""
    for term in terms[j]:
        source = source_of(term, len(suspects))
        further_out = source not in (spared, -1) and suspects[source].surprise > suspects[j].surprise
        if further_out and explains(terms, weights, suspects, source, j):
            return True
    return False


@inline
def assign_blame(terms: I32, weights: F64, suspects: Suspect, j: int, evidence: float) -> None:
    """For the evidence of signal `j`'s residual. `terms` and `weights` are one profile's."""
    culprit = j
    for term in terms[j]:
        source = source_of(term, len(suspects))
        if not explains(terms, weights, suspects, source, j):
            continue
        cleared = culprit == j and not explains(terms, weights, suspects, j, source)
        further_out = suspects[source].surprise > suspects[culprit].surprise
        if further_out or (cleared and not is_victim(terms, weights, suspects, source, j)):
            culprit = source
    if evidence > suspects[culprit].blame:
        suspects[culprit].blame = evidence
        suspects[culprit].witness = j
    close = CLOSE * suspects[j].surprise > suspects[culprit].surprise
    if close and culprit != j and explains(terms, weights, suspects, j, culprit):
        suspects[j].blame = max(suspects[j].blame, evidence)
