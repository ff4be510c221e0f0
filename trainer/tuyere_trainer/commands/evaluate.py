"""Measure a model on tables, beside baselines, and write a report.

Give it rows that training did not see. The tables are read as the training tables were.

example:
  tuyere evaluate pump.tuyere march.csv --label fault
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tuyere_trainer.commands import replay
from tuyere_trainer.commands.arguments import keywords
from tuyere_trainer.outputs import beside


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--label", metavar="COL", help="the column that says what truly happened")
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="the report (default: MODEL-evaluation.html)"
    )
    replay.configure(parser)


def main(arguments: Namespace) -> None:
    from tuyere_trainer import api

    arguments.report = arguments.report or beside(arguments.model, "-evaluation.html")
    print(api.evaluate(**keywords(arguments)))
