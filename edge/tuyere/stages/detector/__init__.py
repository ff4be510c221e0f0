"""The default anomaly detector, and the stages that go before and after it. `profile.py` joins them.

    sensor checks -> expected value -> control charts -> pooling -> causes, drift

The sensor checks standardise each signal by its device's profile, and set aside readings that are stuck or
impossible. A predictor says what each signal would have been in training; ours is a regression. Control
charts follow each level and its residual, adapt to both by the day, and give evidence that is 1 at a chart's
limit. Pooling adds two charts over all the signals, and the score is the strongest evidence. The last two
stages say which signals are to blame, and what has been adapted to.
"""

STAGES = {
    "states": "states:States",
    "spells": "spells:Spells",
    "sensor-checks": "sensor_checks:SensorChecks",
    "regression": "regression:Regression",
    "control-charts": "control_charts:ControlCharts",
    "pooling": "pooling:Pooling",
    "causes": "causes:Causes",
    "drift": "drift:Drift",
    "fit-check": "fit_check:FitCheck",
    "verdict": "verdict:FaultVerdict",
    "equipped": "equipped:Equipped",
}
