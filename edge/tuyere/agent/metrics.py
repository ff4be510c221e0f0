"""`/metrics`, in Prometheus's text format. It reads only counters, so it answers even if the loop is busy."""

from collections import Counter
from collections.abc import Iterator, Mapping

from tuyere import __version__
from tuyere.agent.gateway import Gateway
from tuyere.agent.status import dropped, rows
from tuyere.alarms import State

ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def _family(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Iterator[str]:
    yield f"# HELP tuyere_{name} {meaning}\n"
    yield f"# TYPE tuyere_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
    for key, value in values.items():
        yield f'tuyere_{name}{{{label}="{key.translate(ESCAPES)}"}} {int(value)}\n'


def metrics(gateway: Gateway) -> bytes:
    states = Counter(alarm.state for alarm in list(gateway.book.standing.values()))
    feeds, outbox, runners = gateway.feeds.feeds, gateway.outbox, dict(gateway.runners)
    families: list[tuple[str, str, str, Mapping[str, float]]] = [
        ("info", "The agent's version.", "version", {__version__: 1}),
        (
            "messages_total",
            "Messages, lines and polls received.",
            "source",
            {k: v.messages for k, v in feeds.items()},
        ),
        ("rows_total", "Rows that went through a model, warm-up included.", "model", rows(gateway)),
        ("dropped_total", "Messages and letters given up.", "reason", dropped(gateway)),
        (
            "devices",
            "Devices that a model knows.",
            "model",
            {k: len(v.monitor.index) for k, v in runners.items()},
        ),
        ("alarms", "Alarms that stand.", "state", {s.value: states[s] for s in State if s != State.NORMAL}),
        (
            "source_up",
            "1 while it is connected.",
            "source",
            {k: not gateway.intake.problem(k) for k in feeds},
        ),
        (
            "sink_up",
            "1 while it gets through.",
            "sink",
            {sink.name: not sink.problem for sink in gateway.sinks},
        ),
        (
            "outbox",
            "Letters undelivered.",
            "kind",
            {lane.kind: lane.waiting for lane in (outbox.alarms, outbox.values)},
        ),
        (
            "notices",
            "Findings of drift.",
            "model",
            {k: len(v.current) for k, v in list(gateway.notices.items())},
        ),
    ]
    return "".join(line for family in families for line in _family(*family)).encode()
