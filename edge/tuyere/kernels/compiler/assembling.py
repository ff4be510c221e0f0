"""From LLVM's code to an object file, with llvmlite alone, and where the results are kept."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from platformdirs import user_cache_path

from tuyere.kernels.calling import Kernel

RUNTIMES = ("numba", "_numba", "NRT_", "Py", "_Py")


def cache_folder(name: str) -> Path:
    return user_cache_path("tuyere", appauthor=False) / name


@cache
def _toolchain() -> bytes:
    numba = find_spec("numba")
    assert numba and numba.origin
    files = [Path(numba.origin).with_name("_version.py"), *sorted(Path(__file__).parent.glob("*.py"))]
    return b"".join(path.read_bytes() for path in files) + str(llvmlite.__version__).encode()


def cache_key(kernel: Kernel, *target: str) -> str:
    """Changes with anything that could change the kernel's code."""
    source, names = Path(kernel.function.__code__.co_filename), kernel.function.__globals__
    constants = {
        name: value for name, value in names.items() if isinstance(value, int | float)
    }  # even imported
    digest = sha256(
        _toolchain() + source.read_bytes() + repr((constants, kernel.parameters, target)).encode()
    )
    return f"{kernel.symbol}-{digest.hexdigest()[:20]}"


def object_code(codes: Sequence[str], machine: Any, vectorise: bool) -> bytes:
    whole, *others = modules = [llvm.parse_assembly(code) for code in codes]
    for module in modules:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for module in others:
        whole.link_in(module)
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = vectorise
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(whole, builder)
    whole.verify()
    if needed := [f.name for f in whole.functions if f.is_declaration and f.name.startswith(RUNTIMES)]:
        raise TypeError(f"a kernel may neither raise nor allocate, and one needs {', '.join(needed)}")
    return bytes(machine.emit_object(whole))
