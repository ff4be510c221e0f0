"""The correction's ridge regression, against its NumPy twin."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tuyere.stages.detector import correction
from tuyere.stages.detector.correction import Correction, add_sample, corrected_by, correction_sizes, solve


def ridge(terms, residuals, days):
    design = np.column_stack([terms, np.ones(len(terms))])
    penalty = correction.RIDGE * days.sum() + correction.LEAST_RIDGE
    products = design.T @ (design * days[:, None]) + penalty * np.eye(design.shape[1])
    return np.linalg.solve(products, design.T @ (days * residuals))


@given(seed=st.integers(0, 2**32), count=st.integers(1, 6), collinear=st.booleans())
def test_the_weights_are_a_ridge_regressions_on_fading_rows(seed, count, collinear):
    random = np.random.default_rng(seed)
    terms = random.normal(random.normal(size=count), random.uniform(0.1, 3, count), (8, 4, count))
    if collinear:
        terms[..., -1] = terms[..., 0]
    residuals = terms @ random.normal(size=count) + random.normal(1, 1, (8, 4))
    lengths = random.uniform(0.2, 0.3, (8, 4))
    own = Correction.zeros(1, **correction_sizes(count))[0]
    days = np.zeros(0)
    for day in range(8):
        for row in range(4):
            add_sample(own, terms[day, row], residuals[day, row], lengths[day, row])
        solve(own, np.full((count + 1, count + 1), np.nan))
        days = np.r_[days, lengths[day]]
        weights = np.zeros(count + 1)
        if days.sum() >= correction.LEAST_DAYS:
            weights = ridge(terms[: day + 1].reshape(-1, count), residuals[: day + 1].ravel(), days)
            days *= 0.5 ** (1 / correction.HALF_LIFE)
        found = [corrected_by(own, point) for point in np.eye(count + 1, count)]
        np.testing.assert_allclose(found, weights[-1] + np.r_[weights[:-1], 0], atol=1e-8)
    assert weights.any()
