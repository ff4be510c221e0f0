"""Models are first loaded, and signatures checked, in child processes.

No `except` catches an illegal instruction or a kernel's crash, and a library once imported stays in memory.
"""

import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tuyere.errors import TuyereError

SECONDS = 300


def load_in_child(path: Path) -> None:
    _in_child("loading it", _load, str(path))


def signature_holds(key: bytes, signature: bytes, signed: bytes) -> bool:
    return _in_child("checking its signature", _verify, key.hex(), signature.hex(), signed.hex()) == b"holds"


def _in_child(doing: str, work: Callable[..., None], *words: str) -> bytes:
    """Gives what `work` printed."""
    code = f"import sys; sys.path[:] = {sys.path!a}; import {__name__} as m; m.{work.__name__}(*sys.argv[1:])"
    command = [sys.executable, "-I", "-S", "-c", code, *words]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        raise TuyereError(f"{doing} took over {SECONDS} s") from None
    except OSError as error:
        raise TuyereError(f"{doing} needs a process, and none starts: {error.strerror}") from None
    if done.returncode < 0:
        raise TuyereError(f"{doing} ends the process here: {signal.strsignal(-done.returncode)}")
    if done.returncode:
        raise TuyereError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:500])
    return done.stdout


def _load(path: str) -> None:
    from tuyere.engine import load_model

    try:
        load_model(path)
    except TuyereError as error:
        sys.exit(str(error).removeprefix(f"{path}: "))
    except ImportError as error:
        sys.exit(f"it needs {error.name}, which this gateway lacks; flash the gateway with this model")


def _verify(key: str, signature: str, signed: str) -> None:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    public_key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key))
    with suppress(InvalidSignature):
        public_key.verify(bytes.fromhex(signature), bytes.fromhex(signed))
        print("holds", end="")
