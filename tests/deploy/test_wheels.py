"""Which version of a library a gateway gets. pip looks only in a folder of the test's own."""

import zipfile

import pytest

from tuyere_deploy.target import Target
from tuyere_deploy.wheels import gather

pytestmark = pytest.mark.slow


def wheel(folder, version, tag="py3-none-any", python=">=3"):
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(path := folder / f"sample-{version}-{tag}.whl", "w") as file:
        about = f"Metadata-Version: 2.1\nName: sample\nVersion: {version}\nRequires-Python: {python}\n"
        for name, text in (("METADATA", about), ("WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")):
            file.writestr(f"sample-{version}.dist-info/{name}", text)
        file.writestr(f"sample-{version}.dist-info/RECORD", f"sample-{version}.dist-info/METADATA,,\n")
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
