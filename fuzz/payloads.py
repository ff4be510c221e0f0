"""Every text format, in the agent and `listen`. An input is `FORMAT TOPIC` and messages, with NUL between."""

import re

from numpy.testing import assert_array_equal

from fuzz import contents
from fuzz.decoding import NOW, decoder, sound
from tuyere.delivery import Delivery
from tuyere.formats import FORMATS, Context
from tuyere.listening.summary import summarise
from tuyere.listening.survey import EVERYTHING, Survey
from tuyere.registry import look_up
from tuyere.sources import SOURCES

NAMES = "temp", "hum", "state", "value", "temperature", "ENERGY/Power", "switch:0/apower", "link/rssi", "a b"
ZERO = re.compile(r"(?i)\d*[^\D1-9]|f|e-|-\d|\\u")  # may spell 0: so do `off`, 1e-999, and SenML's -1 + 1
TOPICS = {
    "tasmota": "tele/a/SENSOR", "zigbee": "zigbee2mqtt/a", "shelly": "a/events/rpc", "rtl": "rtl_433/events",
    "esphome": "a/sensor/temp/state", "arduino": "", "chirpstack": "p/a", "influx": "p/a", "kepware": "p/a",
    "senml": "p/a", "tts": "p/a",
}  # fmt: skip


def seeds() -> list[bytes]:
    samples = [
        f"auto {topic}\0".encode() + sample
        for name, topic in TOPICS.items()
        for sample in contents(f"tests/formats/samples/{name}*")
    ]
    return [
        *samples,
        b'auto p/a\0{"time": 1773131111, "temp": 1.5, "state": "run"}\0{"time": 1773131112, "hum": null}',
        b'json \0{"device": "a", "ENERGY": {"Power": 7}}\0{"device": "a", "temp": nan, "hum": [1]}',
        b"csv \0temp;hum;state\0" + b'1,5;;"a;b"\0' + b"2;x;3",
        b"pairs \0temp = 21.5 C, hum: 4%\0a b:3 state:hand on\0temp:1,hum:2\0temp:1,hum:3",
        b'influx p/a\0m\\ x,b=1,a=2 temp=1i,state="a\\"",hum=t 1773131111\nm temp=-.5',
        b'senml p/a\0[{"bn":"a:","bv":2,"n":"temp","v":1,"t":-3},{"n":"hum","s":2},{"u":"A","vb":true}]',
        b"value p/temp\0" + b"21.5\0ON\0unavailable",
    ]


def check(data: bytes) -> None:
    head, *payloads = data.split(b"\0")
    word, _, topic = head.partition(b" ")
    format = word.decode(errors="replace")
    format = format if format in FORMATS and format not in ("flows", "sparkplug") else "auto"
    topic = topic.replace(b"spBv1.0", b"")
    fast, slow = (decoder(NAMES, ["state"], ["#"] * bool(topic), format=format) for _ in range(2))
    slow._choose_shape = lambda delivery, now: None
    for part in (payloads[:1], payloads[:1], payloads):  # the fast path learns from the first two
        delivery = Delivery([topic] * len(part), part)
        block, expected = fast.decode(delivery, NOW), slow.decode(delivery, NOW)
        sound(block)
        for column in ("device", "time", "values"):
            assert_array_equal(getattr(block, column), getattr(expected, column))
        if (block.values[:, :-2] == 0).any():
            assert ZERO.search(data.decode(errors="replace")), "bad input became 0"
    sound(fast.tick(NOW + 1))
    source = EVERYTHING if topic else "port"
    where = {"type": "mqtt", "topic": "#"} if topic else {"type": "serial", "port": "none"}
    settings = look_up(SOURCES, where["type"]).Settings(format=format, **where)
    survey = Survey({source: settings}, Context(""), settled=False)
    survey.take(source, delivery, NOW)
    survey.tick(source, NOW + 1)
    assert all(line.isprintable() for line in summarise(survey, 1))
