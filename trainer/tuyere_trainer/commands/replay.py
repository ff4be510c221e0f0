"""Write, as CSV, what a gateway would have said about each row of some tables.

The tables are read as the model's training tables were, so the flags are seldom needed.

example:
  tuyere replay pump.tuyere last-week.csv > scores.csv
"""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tuyere.engine import load_model
from tuyere.options import add_options, given_options
from tuyere_trainer.replay_table import replay_frame
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import TableOptions, describe
from tuyere_trainer.tables.writing import print_csv
from tuyere_trainer.training import read_for

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    add_options(parser, TableOptions)


def main(arguments: Namespace) -> None:
    model = load_model(arguments.model)
    recording = read_for(model, arguments.files, **given_options(arguments, TableOptions))
    for line in describe(recording):
        log.info("%s", line)
    print_csv(replay_frame(model, recording, replay(model, recording)))
