"""Tries a model in a child process, since no `except` catches an illegal instruction or a kernel's crash."""

import signal
import subprocess
import sys
from pathlib import Path

from tuyere.engine import load_model
from tuyere.errors import TuyereError

SECONDS = 300
CHILD = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main()"


def prove_apart(path: Path) -> None:
    command = [sys.executable, "-I", "-S", "-c", CHILD, str(path), *sys.path]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        raise TuyereError(f"it had not loaded after {SECONDS} s") from None
    if done.returncode < 0:
        raise TuyereError(f"loading it ends the process here: {signal.strsignal(-done.returncode)}")
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise TuyereError(said.removeprefix(f"{path}: ")[:500])


def main() -> None:
    try:
        load_model(sys.argv[1])
    except TuyereError as error:
        sys.exit(str(error))
    except ImportError as error:
        sys.exit(f"it needs {error.name}, which this gateway lacks; flash the gateway with this model")
