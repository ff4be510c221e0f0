"""Keeps compiled code between runs. Without a cache that can be written, all still works, and is slower."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from inspect import isfunction
from pathlib import Path

import llvmlite
from platformdirs import user_cache_path

from tuyere.kernels.signature import HELPERS, Signature

CHECK_BYTES = 32


def cache_folder(name: str) -> Path:
    """Makes it, or raises OSError."""
    with suppress(RuntimeError):
        if (folder := user_cache_path("tuyere", appauthor=False) / name).is_absolute():
            folder.mkdir(parents=True, exist_ok=True)
            return folder
    raise FileNotFoundError("this user has no home folder")


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    """Of processes that want it at once, one makes it. A damaged file, as after a power cut, is made anew."""
    if content := _kept(name):
        return content
    from filelock import FileLock  # late, to spare a start that compiles nothing

    with ExitStack() as held:
        with suppress(OSError):
            held.enter_context(FileLock(cache_folder("locks") / name))
        if content := _kept(name):
            return content
        content = make()
        with suppress(OSError):
            (cache_folder("kernels") / name).write_bytes(sha256(content).digest() + content)
        return content


def _kept(name: str) -> bytes | None:
    with suppress(OSError):
        kept = (cache_folder("kernels") / name).read_bytes()
        if sha256(kept[CHECK_BYTES:]).digest() == kept[:CHECK_BYTES]:
            return kept[CHECK_BYTES:]
    return None


def cache_key(kernel: Signature, *target: str) -> str:
    """Changes with anything that could change the kernel's code."""
    sources = [(Path(file).read_bytes(), constants) for file, constants in _sources(kernel).items()]
    digest = sha256(_toolchain() + repr((sources, kernel.parameters, target)).encode())
    return f"{kernel.symbol}-{digest.hexdigest()[:20]}"


def _sources(kernel: Signature) -> dict[str, dict[str, float]]:
    """Its file and those that it takes helpers from, each with its constants, which may be imported."""
    found = {}
    functions = [kernel.function]
    for function in functions:
        file = function.__code__.co_filename
        if file not in found:
            names = function.__globals__
            found[file] = {name: value for name, value in names.items() if isinstance(value, int | float)}
            functions += [value for value in names.values() if isfunction(value) and value in HELPERS]
    return found


@cache
def _toolchain() -> bytes:
    numba = find_spec("numba")
    assert numba and numba.origin
    ours = Path(__file__).parent
    files = [Path(numba.origin).with_name("_version.py"), *sorted(ours.glob("*.py"))]
    files += [ours.with_name("layout.py"), ours.with_name("signature.py")]
    return b"".join(path.read_bytes() for path in files) + str(llvmlite.__version__).encode()
