"""The service, in a system of the test's own. Making its user there needs root."""

import json
import os
import platform
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import free_port, program, wait_for
from support.systemd import Manager, make_system
from tuyere.agent.updates.orders import digest_of
from tuyere_deploy.installer.releases import Folder
from tuyere_deploy.target import Target

pytestmark = pytest.mark.slow

VERSION = "{}.{}".format(*sys.version_info)
PYTHON = f"/usr/bin/python{VERSION}"  # one that the service's user can run
KILLED_AT_STEP = """
import logging, os, signal, sys
from pathlib import Path
step, archive, *words = sys.argv[1:]
sys.path[:0] = archive, archive + "/lib"
from installer import cli, steps
steps.log.addFilter(lambda said: not said.msg.startswith(step) or os.kill(os.getpid(), signal.SIGKILL))
sys.exit(cli.main(Path(archive), words))
"""


@pytest.fixture
def root():
    program("systemd-sysusers"), program(PYTHON)
    if os.geteuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs root")
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield make_system(Path(name), f"python{VERSION}", {"x86_64": 62, "aarch64": 183}[platform.machine()])


class Gateway:
    def __init__(self, manager, tuyere, tmp_path, model, broker):
        self.manager, self.folder = manager, Folder(manager.root / "opt/tuyere")
        self._tuyere, self._home, self._model, self._broker = tuyere, tmp_path, model, broker

    def archive(self, limit, *flags):
        path = self._home / f"{limit}.pyz"
        flags = "--broker", self._broker.url, "--topic", "plant/+", "--name", "gw", "--http", "off", *flags
        self._tuyere("flash", path, "--model", self._model(limit), *flags)
        return path

    def install(self, archive, killed_at="never"):
        words = archive, "--folder", self.folder.path, "--root", self.manager.root
        command = PYTHON, "-I", "-c", KILLED_AT_STEP, killed_at, *words
        return subprocess.run(command, env=self.manager.environment, capture_output=True, text=True)

    def status(self):
        command = self.folder.path / "bin/tuyere", "gateway", "status", "--root", self.manager.root
        return json.loads(subprocess.check_output(command))

    def runs(self):
        with_health = self.manager.root / "run/tuyere/health.json"
        return with_health.exists() and self.status()["running"]


@pytest.fixture
def gateway(root, tuyere, tmp_path, model, broker, monkeypatch):
    own = Target(platform.machine(), VERSION, platform.libc_ver()[1])  # so that nothing need be downloaded
    monkeypatch.setattr("tuyere_deploy.destinations.chosen_target", lambda *_: own)
    with Manager(root) as manager:
        yield Gateway(manager, tuyere, tmp_path, model, broker)


def test_a_flash_killed_at_each_step_leaves_one_whole_release_running(gateway):
    assert gateway.install(gateway.archive(100, "--no-push")).returncode == 0
    old, new = gateway.folder.pointer.name, gateway.archive(50, "--no-push")
    for step in ("Copying", "Verifying", "Trying", "Switching", "Restarting"):
        assert gateway.install(new, killed_at=step).returncode == -signal.SIGKILL
        assert gateway.runs() == old
        assert (gateway.folder.pointer.name == old) == (step != "Restarting")
        assert len(list(gateway.folder.releases.iterdir())) <= 2
    assert gateway.status()["on_trial"]
    assert gateway.install(new, killed_at="Testing").returncode == -signal.SIGKILL
    wait_for(lambda: not gateway.folder.pointer.on_trial)  # with no flash alive
    assert gateway.runs() == gateway.folder.pointer.name != old == gateway.folder.pointer.previous
    agent = gateway.manager.agent
    assert "already there" in gateway.install(new).stderr and gateway.manager.agent is agent
    assert Path(f"/proc/{agent.pid}").stat().st_uid != 0


def test_a_release_that_dies_or_loses_its_broker_is_rolled_back_with_its_pushed_model(
    gateway, tuyere, model, broker, client
):
    for limit, flags in ((200, ["--no-push"]), (100, [])):
        assert gateway.install(gateway.archive(limit, *flags)).returncode == 0
    old, before = gateway.folder.pointer.name, gateway.folder.pointer.previous
    tuyere("push", model(70, "lower"), "--broker", broker.url, "--probation", "0")
    pushed = digest_of(model(70, "lower").read_bytes())
    for flags, reason in (
        (["--http", str(broker.port)], "stopped 3 times as it started; cannot listen"),  # that port is taken
        (["--broker", f"mqtt://127.0.0.1:{free_port()}"], "broker: Connection refused"),
    ):
        archive = gateway.archive(50, "--no-push", *flags)
        client.heard.clear()
        done = gateway.install(archive)
        assert done.returncode == 1 and reason in done.stderr and f"{old} runs again" in done.stderr
        wait_for(lambda: gateway.runs() == old)
        assert wait_for(lambda: client.events("updates"))[-1]["models"]["pump"]["running"] == pushed
        assert gateway.folder.pointer.previous == before and (gateway.folder.releases / before).exists()
        assert len(list(gateway.folder.releases.iterdir())) <= 3
    for release in gateway.folder.releases.iterdir():
        assert stat.S_IMODE((release / "settings/gateway.toml").stat().st_mode) == 0o640


def test_a_followed_file_must_be_readable_by_the_service_and_is_not_hidden_from_it(gateway, tmp_path):
    root = gateway.manager.root
    (log := root / "flows.log").touch(0o640)
    os.chown(log, 0, 4)
    (tmp_path / "g.toml").write_text(f'[sources.log]\ntype = "file"\npath = "{log}"')
    archive = gateway.archive(100, "--no-push", "--config", tmp_path / "g.toml")
    assert "usermod" in gateway.install(archive).stderr
    with (root / "etc/group").open("a") as groups:
        groups.write("adm:x:4:pi,tuyere\n")
    assert gateway.install(archive, killed_at="Restarting").returncode == -signal.SIGKILL
    hidden = "PrivateTmp=yes" in (root / "etc/systemd/system/tuyere.service").read_text()
    assert hidden != log.is_relative_to("/tmp")


def test_a_card_boots_into_a_unit_that_systemd_accepts(root, tuyere, model, broker, client):
    flags = "--broker", broker.url, "--serial", "/dev/ttyNONE", "--name", "gw", "--http", "off", "--no-push"
    tuyere("flash", root, "--model", model(), *flags)
    unit = root / "etc/systemd/system/tuyere.service"
    verify = program("systemd-analyze"), "verify", "--recursive-errors=no"
    done = subprocess.run([*verify, unit], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "SupplementaryGroups=dialout" in unit.read_text() and str(root) not in unit.read_text()
    (root / "typo.service").write_text(unit.read_text().replace("ProtectSystem", "ProtectSistem"))
    assert subprocess.run([*verify, root / "typo.service"], capture_output=True).returncode
    manager = Manager(root)
    manager.environment["TUYERE_PYTHON"] = PYTHON
    with manager:
        manager.boot()
        wait_for(lambda: not Folder(root / "opt/tuyere").pointer.on_trial)
        assert not Folder(root / "opt/tuyere").pointer.failure and client.events("status", state="online")
