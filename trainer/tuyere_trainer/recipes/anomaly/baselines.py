"""The textbook rules that a detector must beat: never alarm, three sigma, and Hotelling's T².

They keep their own means and deviations, so that nothing in the detector can flatter it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.model import Model
from tuyere_trainer.recipes.anomaly.control_limits import mean, rms, valid_or_nan
from tuyere_trainer.tables import Recording

MOST_FOR_HOTELLING = 64  # signals, since its matrix is kept in the model
MOST_ROWS = 100_000
BLOCK_CELLS = 1_000_000


def fit_baselines(model: Model, recording: Recording, normal: NDArray[np.bool_]) -> dict[str, Any]:
    """Plain data, so that the model can keep it for later evaluations."""
    names = [signal.name for signal in model.inputs if not signal.text]
    rows = np.flatnonzero(normal)
    sample = recording.rows(rows[:: 1 + len(rows) // max(MOST_ROWS, 200 * len(recording.devices))])
    values = valid_or_nan(sample.columns(names))
    order = np.argsort(sample.device, kind="stable")
    fitted: dict[str, Any] = {"names": names, "devices": {}}
    for own in np.split(order, np.flatnonzero(np.diff(sample.device[order])) + 1):
        centre = mean(values[own])
        spread = rms(values[own] - centre) + 1e-9
        fitted["devices"][sample.devices[sample.device[own[0]]]] = [centre.tolist(), spread.tolist()]
        values[own] = (values[own] - centre) / spread
    if len(names) <= MOST_FOR_HOTELLING:
        values = np.nan_to_num(values)
        inverse = np.linalg.pinv(values.T @ values / len(values), 1e-9, hermitian=True).astype(float)
        fitted |= {"inverse": inverse.tolist(), "limit": float(np.quantile(_t2(values, inverse), 0.99))}
    return fitted


def baseline_alarms(model: Model, recording: Recording) -> dict[str, NDArray[np.bool_]]:
    """Only `never alarm` is given if some device was not among those fitted."""
    fitted, alarms = model.summary["baselines"], {"never alarm": np.zeros(len(recording), bool)}
    known = [fitted["devices"].get(name, fitted["devices"].get("")) for name in recording.devices]
    if None in known or not fitted["names"]:
        return alarms
    centre, spread = np.array(known).transpose(1, 0, 2)
    sigma, hotelling = [], []
    rows = 1 + BLOCK_CELLS // len(fitted["names"])
    for start in range(0, len(recording), rows):
        block = slice(start, start + rows)
        values, device = valid_or_nan(recording.columns(fitted["names"], block)), recording.device[block]
        values = np.nan_to_num((values - centre[device]) / spread[device])
        sigma.append((np.abs(values) > 3).any(axis=1))
        if "inverse" in fitted:
            hotelling.append(_t2(values, np.array(fitted["inverse"])) > fitted["limit"])
    alarms["any signal beyond 3 sigma"] = np.concatenate(sigma)
    if hotelling:
        alarms["Hotelling T², 99th percentile"] = np.concatenate(hotelling)
    return alarms


def _t2(values: Floats, inverse: Floats) -> Floats:
    return np.asarray((values @ inverse * values).sum(axis=1))
