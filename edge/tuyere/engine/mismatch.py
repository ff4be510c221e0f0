"""Notices when a device's live readings are not what its model was trained on.

Each signal's recent history is held against two figures from training. It is out of range if even its nearest
reading is, by a margin that is a multiple of that range. It is noisier if its median change from one
reading to the next is several times the mean change in training.
"""

from collections.abc import Iterator

import numpy as np

from tuyere.engine.monitor import Monitor

LEAST_STEPS = 5
LEAST_STEPS_FOR_NOISE = 60
NOISE_RATIO = 3.0

NEVER_ARRIVES = "never arrives, or has stopped; check its sensor, and its name or `inputs` in the settings"
FAR_OUTSIDE = "is far outside its training range; check its unit, scaling and word order"
OUTSIDE = (
    "has stayed outside its training range; if that is the new normal, take a new baseline or train again"
)
NOISIER = "is much noisier than in training, as when a historian smooths; train on a live recording"


def findings(monitor: Monitor, device: int) -> Iterator[tuple[str, str]]:
    """Each is a signal's live name, and what is the matter with it."""
    model = monitor.model
    _, rows = monitor.history.recent(device)
    if len(rows) < LEAST_STEPS:
        return
    counts = np.isfinite(rows).sum(axis=0).tolist()
    least, most = (bound.reduce(rows, axis=0).tolist() for bound in (np.fmin, np.fmax))
    moves = np.nan_to_num(np.abs(np.diff(rows, axis=0)), posinf=0)
    typical = np.median(moves, axis=0).tolist()  # a few real steps must not count as noise
    adapts = any(rule.advisory for rule in model.alarms)  # then it tells of its own drift
    shows_noise = not model.timing.events and len(rows) >= min(LEAST_STEPS_FOR_NOISE, monitor.history.depth)
    for j, (name, signal) in enumerate(zip(monitor.live_names, model.inputs, strict=True)):
        if not counts[j]:
            if not signal.optional and monitor.pipeline.expects(device, j):
                yield name, NEVER_ARRIVES
        elif signal.low is not None and signal.high is not None and name != model.timing.batch:
            span = max(signal.high - signal.low, 1e-6 * abs(signal.high))
            beyond = max(least[j] - signal.high, signal.low - most[j])  # the nearest reading's distance
            if least[j] > signal.high and _climbs(rows[:, j]):  # a totaliser leaves any range
                continue
            if beyond > 3 * span:
                yield name, FAR_OUTSIDE
            elif beyond > 0.1 * span and len(rows) == monitor.history.depth and not adapts:
                yield name, OUTSIDE
            elif shows_noise and signal.change and typical[j] > NOISE_RATIO * signal.change:
                yield name, NOISIER


def _climbs(readings: np.ndarray) -> bool:
    never_falls = (np.diff(readings[np.isfinite(readings)]) >= 0).all()
    return bool(never_falls and np.nan_to_num(np.diff(readings), posinf=0, neginf=0).any())
