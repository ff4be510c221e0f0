"""Every kernel in one shared library, so that a gateway needs no Numba, LLVM or compiler."""

import logging
import os
import subprocess
import sys
import tempfile
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from tuyere.engine import load_model
from tuyere.errors import TuyereError
from tuyere.files import write_atomic
from tuyere.kernels import all_kernels
from tuyere.kernels.compiler.assembling import cache_folder, cache_key

log = logging.getLogger(__name__)

LIBRARY = "libtuyere_kernels.so"
OLDEST_GLIBC = 2, 28
PROCESSORS = {"aarch64": "cortex-a53", "x86_64": "x86-64-v2"}  # a Pi 3; the least that NumPy runs on
SYNONYMS = {"arm64": "aarch64", "amd64": "x86_64", "x86-64": "x86_64"}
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


def export_native(model_path: Path, folder: Path, arch: str) -> Path:
    """Writes the model and the library into `folder`. Gives the library's path."""
    load_model(model_path)
    library = kernel_library(arch)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomic(folder / model_path.name, model_path.read_bytes())
    write_atomic(folder / LIBRARY, library.read_bytes(), 0o777)
    log.info("To run without Numba, set TUYERE_KERNELS to the path of %s on the gateway.", LIBRARY)
    return folder / LIBRARY


def kernel_library(arch: str) -> Path:
    """Built once for each version of the kernels and the compilers."""
    arch, cache = architecture(arch), cache_folder("kernels")
    recipe = version("ziglang"), *(path.read_text("utf-8") for path in (COMPILER, Path(__file__)))
    keys = "".join(cache_key(kernel, *recipe) for kernel in all_kernels())
    library = cache / f"{arch}-{sha256(keys.encode()).hexdigest()[:20]}.so"
    if not library.exists():
        log.info("Compiling the kernels for %s; the first time takes about a minute", arch)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            compiled, linked = Path(scratch, "kernels.o"), Path(scratch, LIBRARY)
            _run("-P", COMPILER, arch, PROCESSORS[arch], compiled)
            target = "{}-linux-gnu.{}.{}".format(arch, *OLDEST_GLIBC)
            flags = "-shared", "-s", "-Wl,-z,defs", f"-Wl,-soname,{LIBRARY}"
            _run("-m", "ziglang", "cc", "-target", target, *flags, "-o", linked, compiled, "-lm")
            write_atomic(draft := Path(scratch, "synced"), linked.read_bytes())
            draft.replace(library)
    return library


def _run(*words: str | Path) -> None:
    zig = dict.fromkeys(("ZIG_LOCAL_CACHE_DIR", "ZIG_GLOBAL_CACHE_DIR"), str(cache_folder("zig")))
    done = subprocess.run([sys.executable, *words], env=os.environ | PORTABLE | zig, capture_output=True)
    if done.returncode:
        raise TuyereError(
            f"the kernels did not compile: {done.stderr.decode(errors='replace').strip()[-1500:]}"
        )
