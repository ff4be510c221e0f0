import time
from concurrent.futures import ThreadPoolExecutor

from tuyere.kernels.compiler.caching import cached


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
