"""Watch simulated motes raise alarms and a furnace count down, with nothing else installed.

It starts a broker, trains two models and runs the agent, all on loopback. Ctrl-C ends it.

example:
  tuyere demo --seconds 90
"""

import math
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from tuyere.times import parse_duration
from tuyere_sim.commands import terminate_as_interrupt


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        type=parse_duration,
        default=math.inf,
        metavar="N",
        help="stop when the agent has run so long",
    )


def main(arguments: Namespace) -> None:
    with terminate_as_interrupt(), suppress(KeyboardInterrupt):
        from tuyere_sim.demo import run_demo  # slow, and --help has no need of it

        run_demo(arguments.seconds)
