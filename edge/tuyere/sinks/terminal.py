"""A line on standard output for each change of an alarm."""

from contextlib import suppress

from tuyere.alarms import Alarm
from tuyere.sinks.sink import Sink
from tuyere.text import printable
from tuyere.times import format_time


class TerminalSink(Sink):
    def hear_alarm(self, alarm: Alarm) -> None:
        key = alarm.key
        line = (
            f"{format_time(alarm.time)}  {alarm.state.upper():<6}  {key.device}  {key.name}  {alarm.message}"
        )
        if alarm.suggestions and alarm.number == 1:
            line += f"  (try: {', '.join(alarm.suggestions)})"
        with suppress(OSError):  # a closed terminal or a full disk is no reason to stop alarming
            print(printable(line), flush=True)
