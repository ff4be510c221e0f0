"""Every kernel in one shared library, so that a gateway needs no Numba, LLVM or compiler.

Numba translates each kernel to LLVM's code, for no processor in particular. LLVM makes an object file of
that for the gateway's, and Zig links them against an old glibc. Numba must be imported with other settings
for this, so the compiling is done by this module as a program, with the arguments ARCH and FOLDER.
"""

import logging
import os
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from hashlib import sha256
from importlib import import_module, metadata
from pathlib import Path
from pkgutil import walk_packages

import llvmlite.binding as llvm

from tuyere import engine, stages
from tuyere.errors import TuyereError
from tuyere.files import write_atomic
from tuyere.kernels import KERNELS
from tuyere.kernels.compiler.assembling import object_code
from tuyere.kernels.compiler.caching import cache_key, cached
from tuyere.kernels.compiler.loading import translate
from tuyere.kernels.signature import Signature

log = logging.getLogger(__name__)

LIBRARY = "libtuyere_kernels.so"
OLDEST_GLIBC = "2.28"
PROCESSORS = {"aarch64": "cortex-a53", "x86_64": "x86-64-v2"}  # a Pi 3; the least that NumPy runs on
SYNONYMS = {"arm64": "aarch64", "amd64": "x86_64", "x86-64": "x86_64"}
MAX_COMPILERS = 4  # side by side
SOURCE = Path(__file__).read_text("utf-8")  # a part of every key in the cache
# Zig would spend ten seconds on building its own runtimes, which no kernel calls.
LINK = f"build-lib -dynamic -OReleaseFast -fno-compiler-rt -fstrip -z defs -lc -lm -fsoname={LIBRARY}"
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


def export_native(model_path: Path, folder: Path, arch: str | None) -> None:
    """Writes the model and the library into `folder`."""
    engine.load_model(model_path)
    library = kernel_library(arch or platform.machine())
    folder.mkdir(parents=True, exist_ok=True)
    write_atomic(folder / model_path.name, model_path.read_bytes())
    write_atomic(folder / LIBRARY, library, 0o777)
    log.info("To run without Numba, set TUYERE_KERNELS to the path of %s on the gateway.", LIBRARY)


def kernel_library(arch: str) -> bytes:
    """Built once for each version of the kernels and the compilers, from the kernels that have changed."""
    arch = architecture(arch)
    recipe = metadata.version("ziglang"), SOURCE
    keys = "".join(sorted(cache_key(kernel, *recipe) for kernel in _all_kernels().values()))
    return cached(f"{arch}-{sha256(keys.encode()).hexdigest()[:20]}.so", lambda: _build(arch))


@cache
def _all_kernels() -> dict[str, Signature]:
    for package in (engine, stages):
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    ours = [each.signature for each in KERNELS if each.signature.symbol.startswith("tuyere_")]
    return {kernel.symbol: kernel for kernel in ours}


def _build(arch: str) -> bytes:
    log.info("Compiling the kernels for %s; the first time takes up to a minute", arch)
    with tempfile.TemporaryDirectory() as scratch:
        _run(scratch, "-P", __file__, arch, scratch)
        objects = sorted(map(str, Path(scratch).glob("*.o")))
        library = Path(scratch, LIBRARY)
        target = f"{arch}-linux-gnu.{OLDEST_GLIBC}"
        _run(scratch, "-m", "ziglang", *LINK.split(), "-target", target, f"-femit-bin={library}", *objects)
        return library.read_bytes()


def _run(scratch: str, *words: str) -> None:
    zig = dict.fromkeys(("ZIG_LOCAL_CACHE_DIR", "ZIG_GLOBAL_CACHE_DIR"), str(Path(scratch, "zig")))
    done = subprocess.run([sys.executable, *words], env=os.environ | PORTABLE | zig, capture_output=True)
    if done.returncode:
        why = done.stderr.decode(errors="replace").strip()[-1500:]
        raise TuyereError(f"the kernels did not compile: {why}")


def _write_object(arch: str, folder: str, symbol: str) -> None:
    kernel = _all_kernels()[symbol]

    def assemble() -> bytes:
        code = cached(f"{cache_key(kernel, 'portable')}.ll", partial(translate, kernel))
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(f"{arch}-unknown-linux-gnu")
        machine = target.create_target_machine(PROCESSORS[arch], opt=3, reloc="pic", codemodel="small")
        return object_code(code.decode(), machine, vectorise=True)

    Path(folder, f"{symbol}.o").write_bytes(cached(f"{cache_key(kernel, arch, SOURCE)}.o", assemble))


if __name__ == "__main__":
    with ProcessPoolExecutor(min(os.cpu_count() or 1, MAX_COMPILERS)) as pool:
        list(pool.map(partial(_write_object, *sys.argv[1:]), _all_kernels()))
