"""Simulate devices, or play a recording: to CSV, over MQTT or a serial line, or as a Modbus PLC.

examples:
  tuyere sim motes --duration 7days --faults 0 --csv normal.csv
  tuyere sim furnace --modbus 5020 --speed 60
  tuyere sim play last-week.csv --broker mqtt://localhost --speed max
"""

import inspect
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_type_hints

from tuyere.options import add_options, read_options
from tuyere.registry import look_up
from tuyere_sim.interrupts import terminate_as_interrupt
from tuyere_trainer.commands.arguments import add_kinds
from tuyere_trainer.outputs import check_apart

KINDS = {
    "motes": "radio motes in a building, with faults",
    "furnace": "a zinc fuming furnace, with late lab assays",
    "flows": "network flows, with attacks",
    "maintenance": "a year of maintenance logs, for a recommender",
    "play": "your own tables, as if their devices were sending them",
}
# A function's docstring is its help, and the class of its `options` declares its flags.
SIMULATIONS = {
    "motes": "tuyere_sim.motes:simulate_motes",
    "furnace": "tuyere_sim.furnace:simulate_furnace",
    "flows": "tuyere_sim.flows:simulate_flows",
    "maintenance": "tuyere_sim.maintenance:simulate_maintenance",
    "play": "tuyere_sim.playback:read_recording",
}


def configure(parser: ArgumentParser) -> None:
    add_kinds(parser, "kind", KINDS, _configure_kind)


def _configure_kind(parser: ArgumentParser, kind: str) -> None:
    from tuyere_sim.outlets import OutletOptions

    simulate = look_up(SIMULATIONS, kind)
    parser.description = inspect.getdoc(simulate)
    if kind == "play":
        parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    add_options(parser, get_type_hints(simulate)["options"])
    add_options(parser.add_argument_group("where it goes"), OutletOptions)


def main(arguments: Namespace) -> None:
    from tuyere_sim.outlets import OutletOptions, send
    from tuyere_sim.simulation import parse_start
    from tuyere_trainer.tables.files import paths_of

    outlet = read_options(arguments, OutletOptions)
    simulate = look_up(SIMULATIONS, arguments.kind)
    declared = get_type_hints(simulate)["options"]
    if arguments.kind == "play":
        for path in outlet.files:
            check_apart(path, [*paths_of(arguments.files), *filter(None, [arguments.model])])
        simulated = simulate(arguments.files, read_options(arguments, declared))
    else:
        if outlet.live and arguments.start is None:
            arguments.start = parse_start("now")
        simulated = simulate(read_options(arguments, declared))
    with terminate_as_interrupt():
        send(simulated, outlet)
