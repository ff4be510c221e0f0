"""Which version of a library a gateway gets. pip looks only in a folder of the test's own."""

import zipfile

import pytest

from tuyere.errors import TuyereError
from tuyere_deploy.target import Target
from tuyere_deploy.wheels import gather

pytestmark = pytest.mark.slow


def wheel(folder, version, tag="py3-none-any", python=">=3", name="sample"):
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-{tag}.whl", "w") as file:
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Python: {python}\n"
        for part, text in (("METADATA", about), ("WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")):
            file.writestr(f"{name}-{version}.dist-info/{part}", text)
        file.writestr(f"{name}-{version}.dist-info/RECORD", f"{name}-{version}.dist-info/METADATA,,\n")
    return path


@pytest.mark.parametrize(
    ("own", "python", "given"),
    [({"python": ">=3.12"}, "3.11", "1"), ({"tag": "cp311-cp311-manylinux2014_aarch64"}, "3.13", "3")],
)
def test_a_gateway_with_another_python_gets_a_version_that_runs_there(
    tmp_path, monkeypatch, own, python, given
):
    index = tmp_path / "index"
    wheel(index, "1", "cp311-cp311-manylinux2014_aarch64")
    wheel(index, "3", "cp313-cp313-manylinux_2_28_aarch64")
    with zipfile.ZipFile(wheel(index, "2", **own)) as installed:
        installed.extractall(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    for name, value in {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": index, "XDG_CACHE_HOME": "/dev/null"}.items():
        monkeypatch.setenv(name, str(value))
    assert [found.version for found in gather(["sample"], Target(python=python), None)] == [given]


def test_the_onnxruntime_that_dies_on_a_pi_4_is_never_flashed(tmp_path):
    target, tag = Target(python="3.12"), "cp312-cp312-manylinux_2_28_aarch64"
    wheel(tmp_path, "1.21.0", tag, name="onnxruntime")
    with pytest.raises(TuyereError, match="no wheel of onnxruntime"):
        gather(["onnxruntime"], target, tmp_path)
    wheel(tmp_path, "1.21.1", tag, name="onnxruntime")
    assert [found.version for found in gather(["onnxruntime"], target, tmp_path)] == ["1.21.1"]
