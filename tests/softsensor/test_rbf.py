import numpy as np

from tuyere_trainer.published.rbf import RbfNetwork
from tuyere_trainer.recipes.softsensor.refined_rbf import RefinedRbfNetwork

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.uniform(-1.7, 1.7, (600, 2))
TRUTH = np.sin(1.5 * ROWS[:, 0]) * np.exp(ROWS[:, 1] / 3)


def error(network, target=TRUTH):
    return np.sqrt(np.mean((network.fit(ROWS[:300], target[:300]).predict(ROWS[300:]) - TRUTH[300:]) ** 2))


def test_refining_fits_exact_data_far_more_closely_than_the_plain_form():
    assert error(RefinedRbfNetwork(8)) < 1e-3 < error(RbfNetwork(8)) / 10


def test_too_many_centres_do_not_chase_noise():
    assert error(RefinedRbfNetwork(30, starts=1), TRUTH + 0.3 * RANDOM.normal(size=600)) < 0.12


def test_there_are_no_more_centres_than_different_rows():
    rows = np.tile([[0.0], [1], [2]], (10, 1))
    assert np.allclose(
        RefinedRbfNetwork(10).fit(rows, rows[:, 0] ** 2).predict(rows), rows[:, 0] ** 2, atol=1e-3
    )


def test_rare_spikes_do_not_buy_huge_weights_that_cancel():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1000, 1)) + 0.3 * random.normal(size=(1000, 3))
    target = np.exp(-1.5 * rows[:, 0]) + 3 * random.normal(size=1000)
    network = RefinedRbfNetwork(2, starts=1).fit(rows, (target - target.mean()) / target.std())
    assert np.abs(network.weights_).max() < 100  # left free, they reach 2,000
