"""The default anomaly detector, and the stages that go before and after it. `profile.py` joins them.

    sensor checks -> expected value -> control charts -> pooling

The sensor checks standardise each signal by its device's profile, and set aside readings that are stuck or
impossible. A predictor says what each signal should be; ours is a regression, but any stage will do that
writes a level for each signal. Control charts follow each level and its residual, and give evidence that is
1 at a chart's limit. Pooling adds two charts over all the signals, and the score is the strongest evidence.
"""

STAGES = {
    "states": "states:States",
    "sensor-checks": "sensor_checks:SensorChecks",
    "regression": "regression:Regression",
    "control-charts": "control_charts:ControlCharts",
    "pooling": "pooling:Pooling",
    "fit-check": "fit_check:FitCheck",
    "verdict": "verdict:FaultVerdict",
    "equipped": "equipped:Equipped",
}
