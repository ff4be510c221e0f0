"""Write a model's predictor as ONNX, or its kernels as a native library.

An ONNX file is first run beside the kernels, and is refused if they disagree.

example:
  tuyere export butane.tuyere --onnx butane.onnx
"""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tuyere.engine import load_model
from tuyere.errors import TuyereError
from tuyere.files import write_atomic
from tuyere.text import listed
from tuyere_trainer.outputs import ONNX, check_writable

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    form = parser.add_mutually_exclusive_group(required=True)
    form.add_argument(
        "--onnx", type=Path, metavar="FILE", help="write the predictor, from features to output"
    )
    form.add_argument("--native", type=Path, metavar="DIR", help="compile the kernels into this folder")
    parser.add_argument("--arch", metavar="ARCH", help="of --native, like aarch64 (default: this machine's)")


def main(arguments: Namespace) -> None:
    if arguments.native:
        from tuyere_trainer.export.native import export_native

        export_native(arguments.model, arguments.native, arguments.arch)
        return
    from tuyere_trainer.export.onnx_file import export_onnx

    if arguments.arch:
        raise TuyereError("an ONNX file runs on any processor; leave out --arch")
    check_writable(arguments.onnx, [arguments.model], ONNX)
    exported = export_onnx(load_model(arguments.model))
    write_atomic(arguments.onnx, exported.content)
    takes = f"{len(exported.features)} features, as doubles ({listed(exported.features)})"
    log.info("It takes %s, and gives %s.", takes, ", ".join(exported.outputs))
    log.info("It agrees with the kernels: %s.", exported.agreement)
    log.info("Wrote %s (%.0f kB).", arguments.onnx, len(exported.content) / 1000)
