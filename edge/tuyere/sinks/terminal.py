"""A line on standard output for each change of an alarm."""

from contextlib import suppress

from tuyere.alarms import Alarm
from tuyere.sinks.sink import Sink, Wiring
from tuyere.text import printable
from tuyere.times import format_time


class TerminalSink(Sink):
    def __init__(self, wiring: Wiring) -> None:
        super().__init__("terminal", None, wiring)
        self._lines: list[str] = []

    def hear_alarm(self, alarm: Alarm) -> None:
        parts = [
            format_time(alarm.time),
            alarm.state.upper(),
            alarm.key.device,
            alarm.key.name,
            alarm.message,
        ]
        if alarm.suggestions and alarm.number == 1:
            parts.append(f"(try: {', '.join(alarm.suggestions)})")
        self._lines.append(printable("  ".join(parts)))

    def send(self) -> None:
        if self._lines:
            with suppress(OSError):  # a closed terminal or a full disk is no reason to stop alarming
                print("\n".join(self._lines), flush=True)
            self._lines.clear()
