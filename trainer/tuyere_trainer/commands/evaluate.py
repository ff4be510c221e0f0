"""Measure a model on tables, beside baselines, and write a report.

Give it rows that training did not see. The tables are read as the training tables were.

example:
  tuyere evaluate pump.tuyere march.csv --label fault
"""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tuyere.options import add_options, given_options
from tuyere_trainer import api
from tuyere_trainer.report.writing import beside, check_writable
from tuyere_trainer.tables import TableOptions

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--label", metavar="COL", help="the column that says what truly happened")
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="the report (default: MODEL-evaluation.html)"
    )
    add_options(parser, TableOptions)


def main(arguments: Namespace) -> None:
    report = arguments.report or beside(arguments.model, "-evaluation.html")
    check_writable(report, [arguments.model, *arguments.files])
    options = given_options(arguments, TableOptions)
    print(api.evaluate(api.load(arguments.model), arguments.files, report, label=arguments.label, **options))
    log.info("Wrote the report, %s.", report)
