"""Simulate devices, or play a recording: to CSV, over MQTT or a serial line, or as a Modbus PLC.

examples:
  tuyere sim motes --duration 7days --faults 0 --csv normal.csv
  tuyere sim furnace --modbus 5020 --speed 60
  tuyere sim play last-week.csv --broker mqtt://localhost --speed max
"""

import inspect
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path

from tuyere.errors import TuyereError
from tuyere.options import add_options, read_options
from tuyere.registry import look_up
from tuyere_sim.interrupts import terminate_as_interrupt
from tuyere_sim.outlets import OutletOptions, send
from tuyere_sim.recordings import PlayOptions, read_recording
from tuyere_sim.simulation import parse_start

SIMULATIONS = {
    "motes": "tuyere_sim.motes:SIMULATION",
    "furnace": "tuyere_sim.furnace.simulation:SIMULATION",
    "flows": "tuyere_sim.flows:SIMULATION",
    "maintenance": "tuyere_sim.maintenance:SIMULATION",
}


class KindParser(ArgumentParser):
    """Imports a simulation only when it is asked for."""

    def parse_known_args(self, args=None, namespace=None):  # type: ignore[no-untyped-def]
        if (kind := self.get_default("kind")) == "play":
            self.add_argument("files", nargs="+", type=Path, metavar="FILE")
            declared, simulate = PlayOptions, read_recording
        else:
            declared, simulate = look_up(SIMULATIONS, kind)
        self.description = inspect.getdoc(simulate)
        add_options(self, declared)
        add_options(self.add_argument_group("where it goes"), OutletOptions)  # type: ignore[arg-type]
        return super().parse_known_args(args, namespace)


def configure(parser: ArgumentParser) -> None:
    kinds = parser.add_subparsers(required=True, parser_class=KindParser)
    for kind in [*SIMULATIONS, "play"]:
        kinds.add_parser(kind, formatter_class=RawDescriptionHelpFormatter).set_defaults(kind=kind)


def main(arguments: Namespace) -> None:
    outlet = read_options(arguments, OutletOptions)
    if arguments.kind == "play":
        if {path.resolve() for path in outlet.files} & {path.resolve() for path in arguments.files}:
            raise TuyereError("that would overwrite the recording; write to another file")
        simulated = read_recording(arguments.files, read_options(arguments, PlayOptions))
    else:
        if outlet.live and arguments.start is None:
            arguments.start = parse_start("now")
        declared, simulate = look_up(SIMULATIONS, arguments.kind)
        simulated = simulate(read_options(arguments, declared))
    with terminate_as_interrupt():
        send(simulated, outlet)
