"""Fit a model to tables, and write it with a report beside it.

example:
  tuyere train anomaly pump.csv -o pump.tuyere
"""

import inspect
import logging
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from dataclasses import fields
from pathlib import Path

from tuyere.options import add_options, given_options
from tuyere_trainer import api
from tuyere_trainer.recipes import RECIPES, recipe_for
from tuyere_trainer.report.writing import beside, check_writable
from tuyere_trainer.tables import TableOptions

log = logging.getLogger(__name__)


class TaskParser(ArgumentParser):
    """Learns a task's flags only when that task is asked for, because recipes are slow to import."""

    def parse_known_args(self, args=None, namespace=None):  # type: ignore[no-untyped-def]
        recipe = recipe_for(self.get_default("task"))
        self.description = inspect.getdoc(recipe)
        self.add_argument("files", nargs="+", type=Path, metavar="FILE")
        self.add_argument(
            "-o", "--output", type=Path, required=True, metavar="MODEL", help="the file to write"
        )
        self.add_argument("--report", type=Path, metavar="FILE", help="the report (default: MODEL.html)")
        add_options(self, recipe.Options)
        add_options(self, TableOptions)
        return super().parse_known_args(args, namespace)


def configure(parser: ArgumentParser) -> None:
    tasks = parser.add_subparsers(required=True, parser_class=TaskParser)
    for task in RECIPES:
        tasks.add_parser(task, formatter_class=RawDescriptionHelpFormatter).set_defaults(task=task)


def main(arguments: Namespace) -> None:
    output: Path = arguments.output
    report = arguments.report or beside(output, ".html")
    declared = recipe_for(arguments.task).Options
    options = given_options(arguments, TableOptions) | given_options(arguments, declared)
    named = [each.name for each in fields(declared) if each.metadata.get("metavar") == "FILE"]
    tables = [*arguments.files, *(Path(options[name]) for name in named if name in options)]
    check_writable(output, tables)
    check_writable(report, [output, *tables])
    api.save(api.train(arguments.task, arguments.files, report=report, **options), output)
    log.info("Wrote %s (%.0f kB) and its report, %s.", output, output.stat().st_size / 1000, report)
