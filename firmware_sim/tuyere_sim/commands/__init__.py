"""The simulator's subcommands. Each is the module of its name."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

COMMANDS = {
    "sim": "simulate motes, machines, a furnace, network flows or repairs, or play a recording",
    "demo": "see it all work, with nothing else installed",
}


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Being told to stop should tidy up as Ctrl-C does."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]  # as under nohup
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
