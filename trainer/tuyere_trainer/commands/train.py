"""Fit a model to tables, and write it with a report beside it.

example:
  tuyere train anomaly pump.csv -o pump.tuyere
"""

import inspect
import logging
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path

from tuyere.engine import save_model
from tuyere.errors import TuyereError
from tuyere.options import add_options, read_options
from tuyere_trainer.recipes import RECIPES, recipe_for
from tuyere_trainer.report import write_report
from tuyere_trainer.tables import TableOptions
from tuyere_trainer.training import fit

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
    report = arguments.report or output.with_name(output.name.removesuffix(".tuyere") + ".html")
    for path in (output, report):
        if path.resolve() in [file.resolve() for file in arguments.files]:
            raise TuyereError(f"{path} is one of the tables; write to another file")
        if not path.parent.is_dir():
            raise TuyereError(f"there is no folder {path.parent} to write {path.name} in; make it first")
    options = read_options(arguments, recipe_for(arguments.task).Options)
    model, recording = fit(arguments.task, arguments.files, read_options(arguments, TableOptions), options)
    save_model(model, output)
    write_report(model, recording, report, training=True)
    log.info("Wrote %s (%.0f kB) and its report, %s.", output, output.stat().st_size / 1000, report)
