"""Make your own ONNX model runnable by `tuyere replay` and `tuyere run`.

example:
  tuyere wrap kiln.onnx --inputs feed,fuel,draught --target free_lime -o kiln.tuyere
"""

import csv
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tuyere.engine import save_model
from tuyere.errors import TuyereError
from tuyere.times import parse_duration
from tuyere_trainer.outputs import check_writable

log = logging.getLogger(__name__)

MAX_BYTES = 200 * 2**20


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE.onnx")
    add("--inputs", required=True, metavar="A,B", help="the signals, in the order in which it takes them")
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the file to write")
    add(
        "--target",
        default="prediction",
        metavar="NAME",
        help="the last level of its topic (default: prediction)",
    )
    add("--unit", default="", help="of the prediction")
    add("--take", metavar="NAME", help="which of its outputs to publish (default: the first)")
    add("--column", type=int, metavar="N", help="of an output that has several, counted from 0")
    add("--period", metavar="D", help="the usual time between readings; one then stands for five of them")


def main(arguments: Namespace) -> None:
    from tuyere_trainer.export.wrapping import wrap_onnx

    file: Path = arguments.file
    check_writable(arguments.output, [file], "model")
    if file.stat().st_size > MAX_BYTES:
        raise TuyereError(f"{file} is larger than the limit of {MAX_BYTES >> 20} MiB")
    inputs = [name.strip() for names in csv.reader(arguments.inputs.splitlines()) for name in names]
    period = parse_duration(arguments.period) if arguments.period else None
    try:
        model = wrap_onnx(
            file.read_bytes(),
            inputs,
            target=arguments.target,
            unit=arguments.unit,
            output=arguments.take,
            column=arguments.column,
            period=period,
        )
        save_model(model, arguments.output)
    except TuyereError as error:
        raise TuyereError(f"{file}: {error}") from None
    log.info("Wrote %s. A gateway needs onnxruntime to run it.", arguments.output)
