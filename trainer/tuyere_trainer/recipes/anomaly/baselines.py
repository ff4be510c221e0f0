"""The textbook rules that a detector must beat: never alarm, three sigma, and Hotelling's T².

They keep their own means and deviations, so that nothing in the detector can flatter it.
"""

import numpy as np

from tuyere.block import Floats, Mask
from tuyere.model import Model
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.recipes.anomaly.control_limits import mean, rms, valid_or_nan
from tuyere_trainer.recipes.anomaly.summary import Baselines
from tuyere_trainer.tables import Recording

MOST_FOR_HOTELLING = 64  # signals, since its matrix is kept in the model
MOST_ROWS = 100_000
BLOCK_CELLS = 1_000_000


def fit_baselines(model: Model, recording: Recording, normal: Mask) -> Baselines:
    fitted = Baselines([signal.name for signal in model.inputs if not signal.text])
    rows = np.flatnonzero(normal)
    sample = recording.rows(rows[:: 1 + len(rows) // max(MOST_ROWS, 200 * len(recording.devices))])
    values = valid_or_nan(sample.columns(fitted.names))
    for device, own in Groups(sample.device).members().items():
        centre = mean(values[own])
        spread = rms(values[own] - centre) + 1e-9
        fitted.devices[sample.devices[device]] = [centre.tolist(), spread.tolist()]
        values[own] = (values[own] - centre) / spread
    if len(fitted.names) <= MOST_FOR_HOTELLING:
        values = np.nan_to_num(values)
        inverse = np.linalg.pinv(values.T @ values / len(values), 1e-9, hermitian=True).astype(float)
        fitted.inverse = inverse.tolist()
        fitted.limit = float(np.quantile(_t2(values, inverse), 0.99))
    return fitted


def baseline_alarms(fitted: Baselines, recording: Recording) -> dict[str, Mask]:
    """Only `never alarm` is given if some device was not among those fitted."""
    alarms = {"never alarm": np.zeros(len(recording), bool)}
    known = [fitted.devices.get(name, fitted.devices.get("")) for name in recording.devices]
    if None in known or not fitted.names:
        return alarms
    centre, spread = np.array(known).transpose(1, 0, 2)
    sigma, hotelling = np.empty((2, len(recording)), bool)
    alarms["any signal beyond 3 sigma"] = sigma
    rows = 1 + BLOCK_CELLS // len(fitted.names)
    for start in range(0, len(recording), rows):
        block = slice(start, start + rows)
        device = recording.device[block]
        values = valid_or_nan(recording.columns(fitted.names, block))
        values = np.nan_to_num((values - centre[device]) / spread[device])
        sigma[block] = (np.abs(values) > 3).any(axis=1)
        if fitted.inverse:
            hotelling[block] = _t2(values, np.array(fitted.inverse)) > fitted.limit
            alarms["Hotelling T², 99th percentile"] = hotelling
    return alarms


def _t2(values: Floats, inverse: Floats) -> Floats:
    return np.asarray((values @ inverse * values).sum(axis=1))
