"""Write, as CSV, the items that a recommender suggests for a user, best first.

example:
  tuyere recommend remedies.tuyere mote-03 --top 3
"""

import logging
import sys
from argparse import ArgumentParser, Namespace
from csv import writer
from pathlib import Path

from tuyere.engine import load_model
from tuyere.stages.recommender.ranker import NOTES, Ranker
from tuyere.text import cell_text, printable

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("user", metavar="USER")
    parser.add_argument("--top", type=int, default=10, metavar="N", help="how many items (default: 10)")


def main(arguments: Namespace) -> None:
    advice = Ranker.of(load_model(arguments.model)).advise(arguments.user, arguments.top)
    user = printable(arguments.user)
    if note := NOTES[advice.basis]:
        log.warning("%s: %s", user, note)
    if not advice.items:
        log.warning("%s has had every item; train with --repeats yes to offer them again", user)
    table = writer(sys.stdout, lineterminator="\n")
    table.writerow(["rank", "item", "score", "basis"])
    for rank, item, score, basis in advice.rows():
        table.writerow([rank, printable(cell_text(item)), f"{score:.6g}", basis])
