"""Measure a model on tables, beside baselines, and write a report.

Give it rows that training did not see. The tables are read as the training tables were.

example:
  tuyere evaluate pump.tuyere march.csv --label fault
"""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tuyere.engine import load_model
from tuyere.errors import TuyereError
from tuyere.options import add_options, given_options
from tuyere_trainer.report.text import terminal_text
from tuyere_trainer.report.writing import beside, check_writable, write_report
from tuyere_trainer.tables import TableOptions
from tuyere_trainer.training import read_for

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
    model, label = load_model(arguments.model), arguments.label
    report = arguments.report or beside(arguments.model, "-evaluation.html")
    check_writable(report, [arguments.model, *arguments.files])
    if label:
        if "label" not in model.options:
            raise TuyereError(f"this {model.task} model is not judged by labels; leave out --label")
        if label in [signal.name for signal in model.inputs]:
            raise TuyereError(f'"{label}" is an input of the model; train again with --ignore for it')
        model.options["label"] = label
        ignored = model.table_options.get("ignore", ())
        model.table_options["ignore"] = [name for name in ignored if name != label]
    recording = read_for(model, arguments.files, **given_options(arguments, TableOptions))
    if label and label not in recording.names:
        raise TuyereError(f'there is no column "{label}"; the columns are {", ".join(recording.names)}')
    print(terminal_text(write_report(model, recording, report, training=False)))
    log.info("Wrote the report, %s.", report)
