"""The model file: a zip of `manifest.json` and NumPy arrays. It never holds pickle or code."""

import io
import math
import zipfile
import zlib
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tokenize import TokenError
from typing import Any

import msgspec
import numpy as np

from tuyere import __version__
from tuyere.errors import ModelError
from tuyere.model.schema import Model
from tuyere.text import printable

FORMAT = 2
MAX_BYTES = 700 * 2**20  # unpacked
MAX_MEMBERS = 10_000
MAX_EMPTY = 2**24  # the other sizes of an empty array, multiplied: stages allocate by them
DAMAGE = (
    zipfile.BadZipFile, zlib.error, msgspec.MsgspecError, KeyError, ValueError, TypeError, EOFError, OSError,
    NotImplementedError, RuntimeError, OverflowError, SyntaxError, TokenError,
)  # fmt: skip


class Manifest(msgspec.Struct):
    format: int
    written_by: str
    model: msgspec.Raw


def encode(model: Model) -> bytes:
    """The same model always gives the same bytes."""
    return _archive(model, FORMAT, __version__, zipfile.ZIP_DEFLATED)


def _archive(model: Model, format: int, written_by: str, compression: int) -> bytes:
    model = msgspec.structs.replace(model, former_fingerprint=msgspec.UNSET)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:

        def add(name: str, data: bytes) -> str:
            archive.writestr(zipfile.ZipInfo(name), data, compression)
            return name

        def add_array(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            data = io.BytesIO()
            np.save(data, np.ascontiguousarray(value), allow_pickle=False)
            return add(f"arrays/{len(archive.filelist)}.npy", data.getvalue())

        body = msgspec.Raw(msgspec.json.encode(model, enc_hook=add_array))
        add("manifest.json", msgspec.json.format(msgspec.json.encode(Manifest(format, written_by, body))))
    return content.getvalue()


def fingerprint(model: Model) -> str:
    """Checkpoints are kept under it, so it must not change from one release to the next."""
    return sha256(_archive(model, 1, "0.1.0", zipfile.ZIP_STORED)).hexdigest()[:16]


def is_model(path: Path) -> bool:
    """As against a workbook, which is a zip too."""
    with suppress(*DAMAGE), zipfile.ZipFile(path) as archive:
        return "manifest.json" in archive.namelist()
    return False


def decode(content: bytes) -> tuple[Model, int]:
    """The model as it was stored, and its format. `engine.open_model` also migrates and proves it."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_BYTES:
                raise ModelError(f"the model is larger than the limit of {MAX_BYTES >> 20} MiB")
            unread = {member.filename: member for member in members}  # each once, so the limit holds

            def read(name: str) -> bytes:
                member = unread.pop(name)
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("an unknown compression")  # which zipfile would unpack without limit
                with archive.open(member) as stream:
                    return stream.read(member.file_size)  # as it would this, if not given the size

            manifest = msgspec.json.decode(read("manifest.json"), type=Manifest)
            if not 1 <= manifest.format <= FORMAT:
                raise ModelError(
                    f"the model has format {manifest.format}, from tuyere {printable(manifest.written_by)}, "
                    f"and this is tuyere {__version__}, which reads up to format {FORMAT}; upgrade tuyere"
                )
            model = msgspec.json.decode(manifest.model, type=Model, dec_hook=lambda _, it: _array(read(it)))
            model.former_fingerprint = msgspec.UNSET  # or it could claim another model's checkpoints
            return model, manifest.format
    except DAMAGE as error:
        cause = printable(str(error)[:200])
        if "unknown field" in cause:
            raise ModelError(f"a later tuyere made it ({cause}); upgrade, or flash the gateway") from None
        raise ModelError(f"damaged, or not a tuyere model ({cause}); copy or train it again") from None


def _array(data: bytes) -> np.ndarray:
    """Unlike `np.load`, this allocates no more than the file holds, whatever its header claims."""
    file = io.BytesIO(data)
    np.lib.format.read_magic(file)
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "fiub":
        raise ValueError(f"an array of {dtype}")
    if 0 in shape and math.prod(filter(None, shape)) > MAX_EMPTY:
        raise ValueError(f"an empty array of shape {shape}")
    cells = np.frombuffer(data, dtype, math.prod(shape), file.tell())
    return cells.reshape(shape or 1, order="F" if by_columns else "C").copy()
