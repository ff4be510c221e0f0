import getpass
import os
import subprocess
from pathlib import Path

import pytest

from support import COMMAND, HOST, free_port, listening, process, program, wait_for
from tuyere_deploy.installer.releases import Folder

pytestmark = pytest.mark.slow


@pytest.fixture
def ssh(tmp_path):
    """The flags that reach an sshd with keys, settings and a home of its own."""
    for name in ("host", "user"):
        subprocess.run(
            [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True
        )
    port, home = free_port(), tmp_path / "home"
    home.mkdir()
    (tmp_path / "sshd.conf").write_text(
        f"ListenAddress {HOST}:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        f"PidFile none\nStrictModes no\nPasswordAuthentication no\nSetEnv HOME={home} TMPDIR={home}\n"
    )
    (tmp_path / "known").write_text(f"[{HOST}]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "ssh.conf").write_text(
        f"IdentityFile {tmp_path}/user\nIdentitiesOnly yes\n"
        f"UserKnownHostsFile {tmp_path}/known\nBatchMode yes\n"
    )
    if not os.geteuid():
        Path("/run/sshd").mkdir(0o755, exist_ok=True)  # as root it insists on this empty folder
    with process(program("sshd"), "-D", "-e", "-f", tmp_path / "sshd.conf", stderr=subprocess.DEVNULL):
        wait_for(lambda: listening(port))
        yield "--ssh-config", tmp_path / "ssh.conf", "--ssh-port", port


def test_a_flash_through_sshd_takes_its_folder_as_text(tuyere, tmp_path, model, ssh):
    folder = tmp_path / "it's $(echo not) `echo this`; here"
    address = f"{getpass.getuser()}@{HOST}:{folder}"
    flags = "--model", model(), "--serial", "/dev/ttyNONE", "--no-service", "--no-push", *ssh
    assert "Python 3." in tuyere("flash", address, *flags, "--dry-run").out and not folder.exists()
    loop = ["sh", "-c", '"$@" && cat', "sh", *COMMAND, "flash", address, *map(str, flags)]
    done = subprocess.run(loop, input="the next host", capture_output=True, text=True)
    assert "is current" in done.stderr and done.stdout == "the next host"
    assert Folder(folder).pointer.name and not list((tmp_path / "home").glob("tuyere.*"))
    assert subprocess.run([folder / "bin/tuyere", "start", "--check"]).returncode == 0
    assert "no earlier release" in tuyere("flash", address, "--back", "--no-service", *ssh, fails=True).err
    other = "arm64" if os.uname().machine == "x86_64" else "amd64"
    assert "leave out --arch" in tuyere("flash", address, *flags, "--arch", other, fails=True).err
    (tmp_path / "known").write_text("")
    assert "ssh to" in tuyere("flash", address, *flags, fails=True).err


@pytest.mark.parametrize("address", ["pi@-oSomething=x", "pi@host name", "pi;x@host", "@host"])
def test_an_address_is_never_an_option_or_a_command(tuyere, model, address):
    assert "USER@HOST" in tuyere("flash", address, "--model", model(), fails=True).err
