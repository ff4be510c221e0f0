"""Show a Modbus device's registers under each word order, to find the one that makes sense. It only reads.

Addresses count from 0, as on the wire: a manual's 40001 is holding address 0.

examples:
  tuyere probe tcp://192.0.2.10:502 --address 100 --count 8
  tuyere probe /dev/ttyUSB0 --baud 19200 --parity even --unit 3 --type int32 --every 1s
"""

import re
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import dataclass
from typing import get_args

from tuyere.errors import TuyereError
from tuyere.modbus import values
from tuyere.modbus.client import BAD_REQUEST, Client, NoReplyError, ReadRequest, RefusedError, Route
from tuyere.modbus.values import MOST_REGISTERS, Order, Table, Type
from tuyere.options import add_options, option, read_options
from tuyere.text import aligned
from tuyere.times import parse_duration

CLEAR_SCREEN = "\x1b[H\x1b[J"
HOST = re.compile(r"\d+(\.\d+){3}|[^/\\]+:\d+")  # which no serial port is called
PLAUSIBLE = 1e-6, 5e9  # sizes of a float; most wrong orders give one outside them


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
    if not 0 <= options.address <= values.ADDRESSES - options.count:
        raise TuyereError("addresses run from 0 to 65535; a manual's 400001 is holding address 0")
    request = ReadRequest(options.unit, options.table, options.address, options.count)
    where = f"tcp://{arguments.where}" if HOST.fullmatch(arguments.where) else arguments.where
    try:
        with closing(Client(Route(where, options.baud, options.parity, options.stop_bits))) as client:
            while True:
                cells = _read(client, request, options.timeout)
                if not any(cells):
                    client.read(request, options.timeout)  # for its refusal
                table = "\n".join(_lines(request, cells, options.type))
                print(CLEAR_SCREEN + table if options.every and sys.stdout.isatty() else table, flush=True)
                if not options.every:
                    return
                time.sleep(options.every)
    except BrokenPipeError:
        raise
    except NoReplyError:
        raise TuyereError(f"{request}: no reply; check --unit, and a serial line's settings") from None
    except RefusedError as error:
        raise TuyereError(f"{request}: {error}; try another --address or --table") from None
    except ValueError as error:
        raise TuyereError(str(error)) from None
    except OSError as error:
        why = error.strerror or error
        raise TuyereError(f"{arguments.where}: {why}; give tcp://HOST:PORT or a free serial port") from None


def _read(client: Client, request: ReadRequest, timeout: float) -> list[bytes]:
    """The register, or the bit as a byte, at each address. One that is refused is empty."""
    try:
        reply = client.read(request, timeout)
    except RefusedError as error:
        if error.code not in BAD_REQUEST:
            raise
        half = request.length // 2
        if not half:
            return [b""]
        rest = request._replace(address=request.address + half, length=request.length - half)
        return _read(client, request._replace(length=half), timeout) + _read(client, rest, timeout)
    if request.table in values.BIT_TABLES:
        return [bytes([reply[at // 8] >> at % 8 & 1]) for at in range(request.length)]
    return [reply[at : at + 2] for at in range(0, len(reply), 2)]


def _lines(request: ReadRequest, cells: list[bytes], type: Type) -> list[str]:
    bits = request.table in values.BIT_TABLES
    size = values.registers_in(type)
    orders = [f"{type} {order}" for order in get_args(Order)]
    table = [["address", "bit"] if bits else ["address", "hex", "text", "uint16", "int16", *orders]]
    for at, cell in enumerate(cells):
        row = [str(request.address + at)]
        if not cell:
            row.append("refused")
        elif bits:
            row.append(str(cell[0]))
        else:
            text = "".join(chr(byte) if 32 < byte < 127 else "." for byte in cell)
            row += [cell.hex(), text, _shown(cell, "uint16", "ABCD"), _shown(cell, "int16", "ABCD")]
            wide = b"".join(cells[at : at + size])
            if len(wide) == 2 * size:
                row += [_shown(wide, type, order) for order in get_args(Order)]
        table.append(row)
    return aligned(table, str.rjust)


def _shown(data: bytes, type: Type, order: Order) -> str:
    value = values.decode(data, type, order)
    return str(value) if "int" in type or not value or PLAUSIBLE[0] < abs(value) < PLAUSIBLE[1] else "-"
