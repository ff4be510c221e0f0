"""The `tuyere` command. It imports only the subcommand that is called.

A subcommand is a module with `configure(parser)` and `main(arguments)`, whose docstring is its help.
"""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from tuyere import __version__
from tuyere.errors import TuyereError
from tuyere.text import printable

PACKAGES = ("tuyere_trainer", "tuyere", "tuyere_deploy", "tuyere_sim")  # a gateway has only `tuyere`
TRAIN = "  tuyere train anomaly pump.csv -o pump.tuyere\n"
RUN = "  tuyere run --model pump.tuyere --broker mqtt://localhost --topic 'plant/+/state'"


class SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _safe(super().format(record))


def _safe(message: str) -> str:
    """Messages quote names from users' files and from the network."""
    return "\n".join(map(printable, message.split("\n")))


def build_parser(called: str | None) -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "tuyere",
        description="From a data export to an alarm you trust.",
        epilog=f"example:\n{TRAIN if find_spec('tuyere_trainer') else ''}{RUN}",
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"tuyere {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for package in filter(find_spec, PACKAGES):
        for name, summary in import_module(f"{package}.commands").COMMANDS.items():
            command = commands.add_parser(name, help=summary, formatter_class=layout, allow_abbrev=False)
            if name == called:
                module = import_module(f"{package}.commands.{name}")
                command.description = module.__doc__
                command.set_defaults(main=module.main)
                module.configure(command)
    return parser


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    handler = logging.StreamHandler()
    handler.setFormatter(SafeFormatter())
    logging.basicConfig(handlers=[handler])
    for package in PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        arguments = build_parser(words[0] if words else None).parse_args(words)
        status: int = arguments.main(arguments) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`; Python's own last flush would complain again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except TuyereError as error:
        return fail(str(error))
    except OSError as error:
        return fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return 130
    return status


def fail(message: str) -> int:
    print(f"tuyere: {_safe(message)}", file=sys.stderr)
    return 1
