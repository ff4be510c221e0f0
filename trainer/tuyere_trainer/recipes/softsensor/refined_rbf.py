"""`--method rbf`: the published network with a linear tail, and its units refined by variable projection.

The output weights are linear, so they are solved for exactly, and Levenberg-Marquardt steps move only the
centres and the widths in each dimension (Kaufman's form). Weights and units have Gaussian priors, whose
penalties are in proportion to the noise that is left. So noisy data gets a smooth network, and exact data an
exact one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from tuyere.block import Floats
from tuyere_trainer.published.rbf import OutputLayer, RbfNetwork, best_width, place_centres

TRIAL_STEPS = 25  # from each start
MOST_STEPS = 250  # more, from the best of them
# The least variance of a weight, and of a centre or a width's logarithm about its start. The target's is 1.
WEIGHT_PRIOR = UNIT_PRIOR = 0.1
BOLDEST = 1.0  # bounds the variance of a weight, times the noise
GROWTH = 3.0  # the units' prior widens to this many times the variance that the data has asked for
LEAST_NOISE = 1e-14
CONVERGED = 1e-4  # a step that gains less than this share ends the refinement


@dataclass
class Refinement:
    features: Floats
    target: Floats
    start: Floats
    units: Floats
    noise: float = 0.1  # its variance
    weight_penalty: float = 0.1
    unit_penalty: float = 1.0
    damping: float = 1e-2

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            if not self._step():
                return

    def _fit(self, units: Floats) -> tuple[OutputLayer, float]:
        """The best weights for these units, and their penalised cost."""
        fit = OutputLayer(self.features, self.target, units, self.weight_penalty, tail=True)
        cost = float(fit.squared_error + self.weight_penalty * fit.weights @ fit.weights)
        return fit, cost + self.unit_penalty * float(((units - self.start) ** 2).sum())

    def _jacobian(self, fit: OutputLayer) -> Floats:
        """Of the prediction by each number of the units, with the weights held."""
        sharpness = np.exp(fit.units[1])
        offsets = (self.features[:, None] - fit.units[0]) * sharpness
        pull = 2 * (fit.activations * fit.weights[: len(sharpness)])[:, :, None] * offsets
        return np.stack([pull * sharpness, -pull * offsets], axis=1).reshape(len(self.features), -1)

    def _step(self) -> bool:
        """False once there is no more to gain."""
        fit, cost = self._fit(self.units)
        jacobian = self._jacobian(fit)
        projected = fit.basis.T @ jacobian
        hessian = jacobian.T @ jacobian - projected.T @ projected
        downhill = jacobian.T @ fit.residuals - self.unit_penalty * (self.units - self.start).ravel()
        for _ in range(12):
            damped = hessian + (self.unit_penalty + self.damping) * np.eye(len(downhill))
            try:
                factor = cho_factor(damped, check_finite=False)
            except np.linalg.LinAlgError:
                self.damping *= 8
                continue
            move = cho_solve(factor, downhill, check_finite=False).reshape(self.units.shape)
            moved, new_cost = self._fit(self.units + move / max(1, np.abs(move).max()))
            if new_cost < cost:
                noise = self.noise
                self._accept(moved)
                return cost - new_cost >= CONVERGED * cost or abs(self.noise / noise - 1) >= 10 * CONVERGED
            self.damping *= 4
        return False

    def _accept(self, fit: OutputLayer) -> None:
        """Estimates the noise again, and the penalties from it."""
        rows = len(self.target)
        freedom = max(rows - fit.degrees_of_freedom - min(fit.units.size, rows) / 2, rows / 10)
        self.units = fit.units
        self.noise = max(fit.squared_error / freedom, LEAST_NOISE)
        self.damping = max(self.damping / 3, LEAST_NOISE)
        # Unbounded, large weights would loosen their own prior, until pairs of units cancel on these
        # rows and explode on others. Only nearly exact data can justify such weights.
        weight_variance = min(float(np.mean(fit.weights**2)), BOLDEST / self.noise)
        unit_variance = GROWTH * float(np.mean((fit.units - self.start) ** 2))
        self.weight_penalty = self.noise / max(WEIGHT_PRIOR, weight_variance)
        self.unit_penalty = self.noise / max(UNIT_PRIOR, unit_variance)


@dataclass(eq=False, repr=False)
class RefinedRbfNetwork(RbfNetwork):
    starts: int = 3
    work: float = 6e10  # bounds the multiplications, and so the time
    has_tail = True

    def place_units(
        self, features: Floats, target: Floats, random: np.random.Generator
    ) -> tuple[Floats, float]:
        unknowns = 2 * self.centres * features.shape[1]
        steps = int(self.work / (unknowns * (unknowns + 200) * (len(target) + unknowns)))
        runs = []
        for _ in range(max(1, min(self.starts, steps // (2 * TRIAL_STEPS)))):
            centres = place_centres(features, self.centres, random)
            start = best_width(features, target, centres, np.array([0.1]), tail=True).units
            runs.append(Refinement(features, target, start, start))
            runs[-1].advance(min(steps, TRIAL_STEPS))
        best = min(runs, key=lambda run: run.noise)
        best.advance(min(steps - TRIAL_STEPS * len(runs), MOST_STEPS))
        return best.units, best.weight_penalty
