"""Write, as CSV, what a gateway would have said about each row of some tables.

The tables are read as the model's training tables were, so the flags are seldom needed.

example:
  tuyere replay pump.tuyere last-week.csv > scores.csv
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tuyere.options import add_options
from tuyere_trainer.commands.arguments import keywords
from tuyere_trainer.tables import TableOptions
from tuyere_trainer.tables.frames import print_csv


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("tables", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--lab", type=Path, metavar="FILE", help="for a soft sensor, a table of lab results")
    add_options(parser, TableOptions)


def main(arguments: Namespace) -> None:
    from tuyere_trainer import api

    print_csv(api.replay(**keywords(arguments)))
