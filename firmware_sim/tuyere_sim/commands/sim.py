"""Simulate devices, or play a recording: to CSV, over MQTT or a serial line, or as a Modbus PLC.

examples:
  tuyere sim motes --duration 7days --faults 0 --csv normal.csv
  tuyere sim furnace --modbus 5020 --speed 60
  tuyere sim play last-week.csv --broker mqtt://localhost --speed max
"""

import inspect
from argparse import ArgumentParser, Namespace
from pathlib import Path
from pkgutil import resolve_name
from typing import get_type_hints

from tuyere.options import add_options, read_options
from tuyere_sim.commands import terminate_as_interrupt
from tuyere_trainer.commands.arguments import add_kinds
from tuyere_trainer.outputs import check_apart

# A summary, and a function whose docstring is its help. The class of its `options` declares its flags.
KINDS = {
    "motes": ("radio motes in a building, with faults", "motes:simulate_motes"),
    "pump": ("a pump through the seasons, with wear and faults", "machines.pump:simulate_pump"),
    "fridge": ("a cold room whose compressor cycles, with faults", "machines.fridge:simulate_fridge"),
    "furnace": ("a zinc fuming furnace, with late lab assays", "furnace:simulate_furnace"),
    "flows": ("network flows, with attacks", "flows:simulate_flows"),
    "maintenance": ("a year of maintenance logs, for a recommender", "maintenance:simulate_maintenance"),
    "play": ("your own tables, as if their devices were sending them", "playback:read_recording"),
}


def configure(parser: ArgumentParser) -> None:
    add_kinds(parser, "kind", {kind: summary for kind, (summary, _) in KINDS.items()}, _configure_kind)


def _configure_kind(parser: ArgumentParser, kind: str) -> None:
    from tuyere_sim.outlets.outlet import OutletOptions

    _, name = KINDS[kind]
    simulate = resolve_name(f"tuyere_sim.{name}")
    declared = get_type_hints(simulate)["options"]
    parser.set_defaults(simulate=simulate, declared=declared)
    parser.description = inspect.getdoc(simulate)
    if kind == "play":
        parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    add_options(parser, declared)
    add_options(parser.add_argument_group("where it goes"), OutletOptions)


def main(arguments: Namespace) -> None:
    from tuyere_sim.outlets import send
    from tuyere_sim.outlets.outlet import OutletOptions
    from tuyere_sim.simulation import parse_start
    from tuyere_trainer.tables.files import paths_of

    outlet = read_options(arguments, OutletOptions)
    if arguments.kind == "play":
        for path in outlet.files:
            check_apart(path, [*paths_of(arguments.files), *filter(None, [arguments.model])])
        simulated = arguments.simulate(arguments.files, read_options(arguments, arguments.declared))
    else:
        if outlet.live and arguments.start is None:
            arguments.start = parse_start("now")
        simulated = arguments.simulate(read_options(arguments, arguments.declared))
    with terminate_as_interrupt():
        send(simulated, outlet)
