"""What a user would otherwise write: paho, and a model in its callback.

python -m benchmarks.peers PORT WARM TOTAL {script,river,onnxruntime} [FILE.onnx]
"""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from itertools import count

import paho.mqtt.client as mqtt

Scorer = Callable[[str, bytes], object]


def serve(score: Scorer) -> None:
    """Prints a line once subscribed, once warm, and once done."""
    port, *marks = map(int, sys.argv[1:4])
    seen = count(1)

    def on_message(_client: object, _data: object, message: mqtt.MQTTMessage) -> None:
        score(message.topic, message.payload)
        if next(seen) in marks:
            print(flush=True)

    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message, client.on_subscribe = on_message, lambda *_: print(flush=True)
    client.connect("127.0.0.1", port)
    client.subscribe("#", 1)
    client.loop_forever()


def readings(payload: bytes) -> dict[str, float]:
    fields: dict[str, float] = json.loads(payload)
    fields.pop("time")
    return fields


def script() -> Scorer:
    """The largest z-score against running moments."""
    moments: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(lambda: [0.0, 1.0]))

    def score(topic: str, payload: bytes) -> float:
        own, largest = moments[topic], 0.0
        for name, value in readings(payload).items():
            moment = own[name]
            error = value - moment[0]
            largest = max(largest, error * error / moment[1])
            moment[0] += error / 100
            moment[1] += (error * error - moment[1]) / 100
        return largest**0.5

    return score


def river() -> Scorer:
    from river import anomaly, preprocessing

    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    learnt = count()

    def score(topic: str, payload: bytes) -> float:
        fields = readings(payload)
        if next(learnt) < 1000:  # like the others, it only scores while it is timed
            model.learn_one(fields)
        return float(model.score_one(fields))

    return score


def onnxruntime() -> Scorer:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import numpy as np
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(sys.argv[5], options)
    name = session.get_inputs()[0].name
    return lambda topic, payload: session.run(
        None, {name: np.array([[*readings(payload).values()]], np.float32)}
    )


if __name__ == "__main__":
    serve({"script": script, "river": river, "onnxruntime": onnxruntime}[sys.argv[4]]())
