"""What training leaves in an anomaly model for its reports."""

import math

from msgspec import Struct, field

from tuyere_trainer.modelling.summary import Summary
from tuyere_trainer.recipes.anomaly.performance import Performance


class Baselines(Struct, omit_defaults=True):
    names: list[str] = []
    devices: dict[str, list[list[float]]] = {}  # each signal's mean, and then its deviation
    inverse: list[list[float]] = []  # of the correlations, for Hotelling's T²
    limit: float = math.inf


class BacktestResult(Struct, omit_defaults=True):
    seconds: float  # of normal running that were held back
    widened: float  # the factor on every limit
    figures: dict[str, Performance] = {}


class AnomalySummary(Summary):
    signals: list[str] = []
    baselines: Baselines = field(default_factory=Baselines)
    promised_alarms_a_week: float | None = None
    proof: BacktestResult | None = None  # without labels; the rest are with them
    chosen: str = ""
    trials: dict[str, Performance] = {}
    events: int = 0
    kinds_named: float | None = None  # the share of faulty rows whose kind is named rightly
