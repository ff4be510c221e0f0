"""A correction to one signal's regression, which follows the plant: ridge regression on fading sums.

It is fitted to what the trained weights leave, so it is 0 until the plant differs from training. Its sums are
added to a few times an hour, and solved once a day.
"""

import math

from tuyere.kernels import F64, Array, Record, inline

HALF_LIFE = 21.0  # days
RIDGE = 1e-3  # of a feature's variance in training
LEAST_RIDGE = 0.02  # days' worth of rows that say that no correction is needed
LEAST_DAYS = 3.5  # of rows; a fit to fewer would only add noise


class Correction(Record):
    """Its last weight is the constant. All are empty for a model without a regression."""

    weights: Array[F64, "weights"]
    moments: Array[F64, "weights"]  # of each term with the residual
    products: Array[F64, "products"]  # of each two terms: a lower triangle, by rows


def correction_sizes(terms: int) -> dict[str, int]:
    weights = terms + 1 if terms else 0
    return {"adapted": terms, "weights": weights, "products": weights * (weights + 1) // 2}


@inline
def term_at(terms: F64, k: int) -> float:
    return terms[k] if k < len(terms) else 1.0


@inline
def corrected_by(own: Correction, terms: F64) -> float:
    if not len(terms):
        return 0.0
    total: float = own.weights[len(terms)]
    for k, term in enumerate(terms):
        total += own.weights[k] * term
    return total


@inline
def add_sample(own: Correction, terms: F64, residual: float, days: float) -> None:
    place = 0
    for k in range(len(own.weights)):
        weighed = days * term_at(terms, k)
        own.moments[k] += weighed * residual
        for other in range(k + 1):
            own.products[place] += weighed * term_at(terms, other)
            place += 1


@inline
def forget(own: Correction) -> None:
    for k in range(len(own.weights)):
        own.weights[k] = own.moments[k] = 0.0
    for place in range(len(own.products)):
        own.products[place] = 0.0


@inline
def solve(own: Correction, factor: F64) -> None:
    """By Cholesky's method, in `factor`. Then the sums fade by a day."""
    count = len(own.weights)
    if not count or own.products[len(own.products) - 1] < LEAST_DAYS:
        return
    ridge = RIDGE * own.products[len(own.products) - 1] + LEAST_RIDGE
    for k in range(count):
        for other in range(k + 1):
            total = own.products[k * (k + 1) // 2 + other] + ridge * (k == other)
            for earlier in range(other):
                total -= factor[k, earlier] * factor[other, earlier]
            factor[k, other] = math.sqrt(max(total, ridge)) if k == other else total / factor[other, other]
    for k in range(count):
        total = own.moments[k]
        for earlier in range(k):
            total -= factor[k, earlier] * own.weights[earlier]
        own.weights[k] = total / factor[k, k]
    for k in range(count - 1, -1, -1):
        total = own.weights[k]
        for later in range(k + 1, count):
            total -= factor[later, k] * own.weights[later]
        own.weights[k] = total / factor[k, k]

    fade = 0.5 ** (1 / HALF_LIFE)
    for k in range(count):
        own.moments[k] *= fade
    for place in range(len(own.products)):
        own.products[place] *= fade
