import os
import pwd
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tuyere.kernels.compiler.caching import cached
from tuyere_deploy.keys import VARIABLE

pytestmark = pytest.mark.slow

KERNEL = """
import sys
import numpy as np
from helpers import factor
from tuyere.kernels import F64, Array, kernel

@kernel
def scale(values: Array[F64, 1]) -> float:
    return values[0] * factor()

print(scale.bind()(np.array([2.0])), "numba" in sys.modules)
"""
HELPER = "from tuyere.kernels import inline\n@inline\ndef factor(): return {}"


def test_a_user_with_no_home_needs_no_cache_and_is_asked_where_the_key_is(tuyere, tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "SUDO_UID", VARIABLE):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    assert cached("kernel.o", lambda: b"code") == b"code"
    assert "--signing-key" in tuyere("push", "--show-key", fails=True).err
    assert not list(tmp_path.iterdir())


def test_numba_is_imported_only_when_a_kernel_has_changed_or_its_code_is_damaged(tmp_path):
    def run(factor):
        (tmp_path / "own.py").write_text(KERNEL)
        (tmp_path / "helpers.py").write_text(HELPER.format(factor))
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        command = [sys.executable, "-B", tmp_path / "own.py"]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert (run(3), run(3)) == (["6.0", "True"], ["6.0", "False"])
    os.truncate(next(tmp_path.glob("tuyere/kernels/*.o")), 200)
    assert (run(3), run(4)) == (["6.0", "True"], ["8.0", "True"])


def test_code_that_several_want_at_once_is_made_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    made = []

    def make():
        made.append(b"code")
        time.sleep(0.2)
        return b"code"

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: cached("kernel.o", make), range(4))) == [b"code"] * 4
    assert len(made) == 1
