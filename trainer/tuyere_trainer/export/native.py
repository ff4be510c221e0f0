"""Every kernel in one shared library, so that a gateway needs no Numba, LLVM or compiler."""

import logging
import os
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from tuyere.engine import load_model
from tuyere.errors import TuyereError
from tuyere.files import write_atomic
from tuyere.kernels.compiler.caching import cache_key, cached
from tuyere_trainer.export.cross_compiling import all_kernels

log = logging.getLogger(__name__)

LIBRARY = "libtuyere_kernels.so"
OLDEST_GLIBC = "2.28"
PROCESSORS = {"aarch64": "cortex-a53", "x86_64": "x86-64-v2"}  # a Pi 3; the least that NumPy runs on
SYNONYMS = {"arm64": "aarch64", "amd64": "x86_64", "x86-64": "x86_64"}
MAX_COMPILERS = 4  # side by side
COMPILER = Path(__file__).with_name("cross_compiling.py")
# Numba reads these when it is imported. They keep this machine's processor out of the code.
PORTABLE = {
    "NUMBA_CPU_NAME": "generic",
    "NUMBA_CPU_FEATURES": "",
    "NUMBA_LOOP_VECTORIZE": "0",
    "NUMBA_SLP_VECTORIZE": "0",
    "NUMBA_DISABLE_INTEL_SVML": "1",
    "NUMBA_DISABLE_JIT": "0",
    "NUMBA_BOUNDSCHECK": "0",
}


def architecture(name: str) -> str:
    arch = SYNONYMS.get(name.lower(), name.lower())
    if arch in PROCESSORS:
        return arch
    if arch.startswith("arm") or arch in ("i386", "i686", "x86"):
        raise TuyereError(
            f"{name} is a 32-bit system, for which onnxruntime and our kernels are not built; "
            "install a 64-bit one, such as Raspberry Pi OS (64-bit) on a Pi 3 or later"
        )
    raise TuyereError(f'there are no kernels for "{name}"; choose aarch64 or x86_64')


def export_native(model_path: Path, folder: Path, arch: str | None) -> Path:
    """Writes the model and the library into `folder`. Gives the library's path."""
    load_model(model_path)
    library = kernel_library(arch or platform.machine())
    folder.mkdir(parents=True, exist_ok=True)
    write_atomic(folder / model_path.name, model_path.read_bytes())
    write_atomic(folder / LIBRARY, library, 0o777)
    log.info("To run without Numba, set TUYERE_KERNELS to the path of %s on the gateway.", LIBRARY)
    return folder / LIBRARY


def kernel_library(arch: str) -> bytes:
    """Built once for each version of the kernels and the compilers, from the kernels that have changed."""
    arch = architecture(arch)
    recipe = version("ziglang"), *(path.read_text("utf-8") for path in (COMPILER, Path(__file__)))
    keys = "".join(cache_key(kernel, *recipe) for kernel in all_kernels())
    return cached(f"{arch}-{sha256(keys.encode()).hexdigest()[:20]}.so", lambda: _build(arch))


def _build(arch: str) -> bytes:
    log.info("Compiling the kernels for %s; the first time takes up to a minute", arch)
    shares = min(os.cpu_count() or 1, MAX_COMPILERS)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(shares) as pool:

        def compile_share(share: int) -> None:
            _run(scratch, "-P", str(COMPILER), arch, PROCESSORS[arch], str(share), str(shares), scratch)

        list(pool.map(compile_share, range(shares)))
        # Zig would spend ten seconds on building its own runtimes, which no kernel calls.
        flags = f"-dynamic -OReleaseFast -fno-compiler-rt -fstrip -z defs -lc -lm -fsoname={LIBRARY}".split()
        target, library = f"{arch}-linux-gnu.{OLDEST_GLIBC}", Path(scratch, LIBRARY)
        objects = sorted(map(str, Path(scratch).glob("*.o")))
        _run(
            scratch,
            "-m",
            "ziglang",
            "build-lib",
            "-target",
            target,
            *flags,
            f"-femit-bin={library}",
            *objects,
        )
        return library.read_bytes()


def _run(scratch: str, *words: str) -> None:
    zig = dict.fromkeys(("ZIG_LOCAL_CACHE_DIR", "ZIG_GLOBAL_CACHE_DIR"), str(Path(scratch, "zig")))
    done = subprocess.run([sys.executable, *words], env=os.environ | PORTABLE | zig, capture_output=True)
    if done.returncode:
        raise TuyereError(
            f"the kernels did not compile: {done.stderr.decode(errors='replace').strip()[-1500:]}"
        )
