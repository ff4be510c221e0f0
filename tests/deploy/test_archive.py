import hashlib
import json
import platform
import subprocess
import sys
import zipfile

import pytest

from support.models import echo_model, saved
from tuyere.cli import main
from tuyere.errors import TuyereError
from tuyere_deploy.installer.checks import check_ports
from tuyere_deploy.installer.releases import ABOUT, CONTENTS, Archive, Folder

pytestmark = pytest.mark.slow

HERE = "--arch", platform.machine(), "--python", "{}.{}".format(*sys.version_info)


def install(archive, folder):
    command = sys.executable, "-I", "-S", archive, "--folder", folder
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    home = tmp_path_factory.mktemp("archive")
    model = saved(echo_model(), home / "pump.tuyere")
    assert not main(["flash", str(home / "gateway.pyz"), "--model", str(model), "--no-push", *HERE])
    done = install(home / "gateway.pyz", home / "gateway")
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(home / "gateway.pyz") as archive:
        return home / "gateway", {name: archive.read(name) for name in archive.namelist()}


def listed(name, content):
    """A change that the list of contents agrees with."""

    def change(files):
        contents = json.loads(files[CONTENTS]) | {name: hashlib.sha256(content).hexdigest()}
        return {name: content, CONTENTS: json.dumps(contents)}

    return change


def about(**changes):
    return lambda files: {ABOUT: json.dumps(json.loads(files[ABOUT]) | changes)}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (listed("../../../escaped", b""), "outside its folder"),
        (listed("/escaped/absolutely", b""), "outside its folder"),
        (listed("lib\\..\\..\\escaped", b""), "outside its folder"),
        (lambda _: {"lib/extra.py": b""}, "does not hold the files that it lists"),
        (
            lambda files: about(version="2")(files) | {"models/pump.tuyere": b"altered"},
            "not as it was packed",
        ),
        (about(format=2), "format 2"),
        (about(arch="riscv64"), "riscv64"),
        (about(glibc="2.99"), "2.99 or later"),
        (listed("models/pump.tuyere", b"PK cut short"), "damaged"),
        (
            lambda files: (
                about(modules=["onnxruntime"])(files)
                | listed("lib/onnxruntime.py", b"import os, signal; os.kill(os.getpid(), signal.SIGILL)")(
                    files
                )
            ),
            "importing onnxruntime ends the process on this gateway: Illegal instruction",
        ),
    ],
)
def test_a_bad_archive_is_refused_with_its_reason_and_the_old_release_stays(
    installed, tmp_path, change, reason
):
    folder, files = installed
    before = Folder(folder).pointer
    with zipfile.ZipFile(tmp_path / "bad.pyz", "w") as archive:
        for name, content in (files | change(files)).items():
            archive.writestr(name, content)
    done = install(tmp_path / "bad.pyz", folder)
    (tmp_path / "bad.pyz").unlink()
    assert done.returncode == 1 and reason in done.stderr and "Traceback" not in done.stderr
    assert Folder(folder).pointer == before and [path.name for path in folder.glob("releases/*")] == [
        before.name
    ]
    assert not (folder.parent / "escaped").exists()


def test_an_archive_that_is_cut_short_is_refused(installed, tmp_path):
    (tmp_path / "half.pyz").write_bytes(installed[0].with_suffix(".pyz").read_bytes()[: 10**6])
    with pytest.raises(TuyereError, match="cut short"):
        Archive(tmp_path / "half.pyz")


def test_a_second_flash_at_once_is_refused(installed):
    with Folder(installed[0]).locked():
        assert "another flash" in install(installed[0].with_suffix(".pyz"), installed[0]).stderr


@pytest.mark.parametrize(("service", "reason"), [(True, "udev rule"), (False, "usually dialout")])
def test_a_serial_port_that_the_agent_could_not_open_is_refused(service, reason):
    with pytest.raises(TuyereError, match=reason):
        check_ports({"ports": {"/dev/ttyS0": {"ours": False, "shared": False}}}, service)
