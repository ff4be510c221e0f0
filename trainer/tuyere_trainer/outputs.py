"""The files that a command will write are checked before the long work, and before any is written over."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile

from tuyere.errors import TuyereError

ONNX = ".onnx file"  # a kind that is known by its name alone
BEGINNINGS = {"model": rb"(?s)PK.{28}(arrays/|manifest\.json)", "report": rb"\s*<!doctype html>"}


def beside(model: Path, suffix: str) -> Path:
    return model.parent / (model.name.removesuffix(".tuyere") + suffix)


def check_apart(path: Path, others: Iterable[Path]) -> None:
    for other in others:
        same = path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve()
        if same:
            raise TuyereError(f"{path} would be written over; write to another file")


def check_writable(file: str | os.PathLike[str], others: Iterable[Path], kind: str | None = None) -> Path:
    """A file that is there already must be of this `kind`: `-o *.csv` must not cost the first table."""
    path = Path(file)
    try:
        check_apart(path, others)
        if path.is_dir():
            raise TuyereError(f"{path} is a folder; name a file to write")
        if not path.parent.is_dir():
            raise TuyereError(f"there is no folder {path.parent} to write {path.name} in; make it first")
        if path.exists():
            _check_replaceable(path, kind)
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise TuyereError(f"cannot write {path}: {error.strerror}; write to another place") from None
    return path


def _check_replaceable(path: Path, kind: str | None) -> None:
    if not path.is_file():
        raise TuyereError(f"{path} is no ordinary file; name a file to write")
    if not os.access(path, os.W_OK):
        raise TuyereError(f"{path} is read-only; write to another file")
    with path.open("rb") as file:
        head = file.read(64)
    if not kind or not head:
        return
    if not (path.suffix == ".onnx" if kind == ONNX else re.match(BEGINNINGS[kind], head)):
        raise TuyereError(f"{path} is no {kind}, and would be written over; name another file, or remove it")
