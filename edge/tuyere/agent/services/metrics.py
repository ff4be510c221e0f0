"""`/metrics`, in Prometheus's text format. It reads only counters, so it answers even if the loop is busy."""

from collections.abc import Iterator, Mapping

from tuyere import __version__
from tuyere.agent.gateway import Gateway
from tuyere.agent.services.status import alarms, dropped, rows

ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def _family(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Iterator[str]:
    yield f"# HELP tuyere_{name} {meaning}\n"
    yield f"# TYPE tuyere_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
    for key, value in values.items():
        yield f'tuyere_{name}{{{label}="{key.translate(ESCAPES)}"}} {int(value)}\n'


def metrics(gateway: Gateway) -> bytes:
    feeds = gateway.feeds.feeds
    runners = dict(gateway.runners)
    messages = {name: feed.messages for name, feed in feeds.items()}
    devices = {key: len(runner.monitor.index) for key, runner in runners.items()}
    sources = {name: not gateway.intake.problem(name) for name in feeds}
    sinks = {sink.name: not sink.problem for sink in gateway.sinks}
    notices = {key: len(runner.notices.current) for key, runner in runners.items()}
    families: list[tuple[str, str, str, Mapping[str, float]]] = [
        ("info", "The agent's version.", "version", {__version__: 1}),
        ("messages_total", "Messages, lines and polls received.", "source", messages),
        ("rows_total", "Rows that went through a model, warm-up included.", "model", rows(gateway)),
        ("dropped_total", "Messages in or out that were given up.", "reason", dropped(gateway)),
        ("devices", "Devices that a model knows.", "model", devices),
        ("alarms", "Alarms that stand.", "state", alarms(gateway)),
        ("source_up", "1 while it is connected.", "source", sources),
        ("sink_up", "1 while it gets through.", "sink", sinks),
        ("outbox", "Messages undelivered.", "kind", gateway.outbox.waiting),
        ("notices", "Findings of drift.", "model", notices),
    ]
    return "".join(line for family in families for line in _family(*family)).encode()
