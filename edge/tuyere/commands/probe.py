"""Show a Modbus device's registers under each word order, to find the one that makes sense. It only reads.

Addresses count from 0, as on the wire: a manual's 40001 is holding address 0.

examples:
  tuyere probe tcp://192.0.2.10:502 --address 100 --count 8
  tuyere probe /dev/ttyUSB0 --baud 19200 --parity even --unit 3 --type int32 --every 1s
"""

import sys
import time
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from typing import get_args

from tuyere.errors import TuyereError
from tuyere.modbus.client import Client, NoReplyError, Question, RefusedError, Route
from tuyere.modbus.values import (
    ADDRESSES,
    BIT_TABLES,
    MOST_REGISTERS,
    Order,
    Table,
    Type,
    decode,
    registers_in,
)
from tuyere.options import add_options, option, read_options
from tuyere.times import parse_duration

CLEAR_SCREEN = "\x1b[H\x1b[J"


@dataclass(frozen=True)
class ProbeOptions:
    unit: int = option("the unit id", 1, type=int, metavar="N")
    table: Table = option("where to look", "holding", choices=get_args(Table))
    address: int = option("the first address", 0, type=int, metavar="N")
    count: int = option(f"how many addresses, up to {MOST_REGISTERS}", 10, type=int, metavar="N")
    every: float | None = option("read again this often", None, type=parse_duration, metavar="D")
    timeout: float = option("how long to wait for a reply", 1.0, type=parse_duration, metavar="D")
    baud: int = option("of a serial port", 9600, type=int, metavar="N")
    parity: str = option("of a serial port", "none", choices=("none", "even", "odd"))
    stop_bits: int = option("of a serial port", 1, type=int, choices=(1, 2))
    type: Type = option("the type to show under each order", "float32", choices=get_args(Type))


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "where", metavar="WHERE", help="tcp://HOST:PORT, rtu+tcp://HOST:PORT or a serial port"
    )
    add_options(parser, ProbeOptions)


def main(arguments: Namespace) -> None:
    options = read_options(arguments, ProbeOptions)
    if not (0 <= options.unit <= 255 and 1 <= options.count <= MOST_REGISTERS and options.baud > 0):
        raise TuyereError(f"--unit must be from 0 to 255, --count from 1 to {MOST_REGISTERS}, --baud above 0")
    if not 0 <= options.address <= ADDRESSES - options.count:
        raise TuyereError("addresses run from 0 to 65535; a manual's 400001 is holding address 0")
    question = Question(options.unit, options.table, options.address, options.count)
    try:
        with Client(Route(arguments.where, options.baud, options.parity, options.stop_bits)) as client:
            while True:
                table = "\n".join(_lines(question, client.ask(question, options.timeout), options.type))
                print(CLEAR_SCREEN + table if options.every and sys.stdout.isatty() else table, flush=True)
                if not options.every:
                    return
                time.sleep(options.every)
    except BrokenPipeError:
        raise
    except NoReplyError:
        raise TuyereError(f"{question}: no reply; check --unit, and a serial line's settings") from None
    except RefusedError as error:
        raise TuyereError(f"{question}: {error}; try another --address or --table, or less --count") from None
    except ValueError as error:
        raise TuyereError(str(error)) from None
    except OSError as error:
        why = error.strerror or error
        raise TuyereError(f"{arguments.where}: {why}; give tcp://HOST:PORT or a free serial port") from None


def _lines(question: Question, reply: bytes, type: Type) -> list[str]:
    if question.table in BIT_TABLES:
        rows = [[question.address + at, reply[at // 8] >> at % 8 & 1] for at in range(question.length)]
        return _aligned([["address", "bit"], *([str(cell) for cell in row] for row in rows)])
    size = 2 * registers_in(type)
    table = [["address", "hex", "uint16", "int16", *(f"{type} {order}" for order in get_args(Order))]]
    for at in range(question.length):
        word, wide = reply[2 * at : 2 * at + 2], reply[2 * at : 2 * at + size]
        cells = [
            question.address + at,
            word.hex(),
            decode(word, "uint16", "ABCD"),
            decode(word, "int16", "ABCD"),
        ]
        cells += [decode(wide, type, order) if len(wide) == size else "" for order in get_args(Order)]
        table.append([str(cell) for cell in cells])
    return _aligned(table)


def _aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)).rstrip() for row in table]
