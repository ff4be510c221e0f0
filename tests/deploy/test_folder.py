import json
import os
import shutil
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support import wait_for
from support.agent import Agent
from support.models import START
from support.systemd import make_system
from tuyere.errors import TuyereError
from tuyere_deploy.bundle import load_bundle
from tuyere_deploy.installer.releases import Folder
from tuyere_trainer.export.native import LIBRARY, kernel_library

pytestmark = pytest.mark.slow

SERIAL = '[models.pump]\nfile = "pump.tuyere"\n[sources.line]\ntype = "serial"\nport = "/dev/ttyNONE"\n'


def current(folder):
    return folder / "releases" / Folder(folder).pointer.name


def test_a_flashed_folder_runs_from_wherever_it_is_and_takes_pushes(tuyere, tmp_path, model, broker, client):
    tuyere("flash", tmp_path / "made", "--model", model())
    folder = (tmp_path / "made").rename(tmp_path / "it's: $moved here")
    flags = "--model", model(), "--broker", broker.url, "--topic", "plant/+", "--state", folder / "state"
    with Agent(tmp_path, *flags, command=[folder / "bin/tuyere"]) as agent:
        agent.wait_for_sources()
        wait_for(lambda: client.events("updates"))
        tuyere("push", model(50, "lower"), "--broker", broker.url)
        client.publish("plant/d0", {"time": START, "a": 60, "b": 0})
        wait_for(lambda: client.events("alarm", state="active"))
        loaded = Path(f"/proc/{agent.process.pid}/maps").read_text()
        assert LIBRARY in loaded
        assert not any(name in loaded for name in ("llvm", "cryptography", "site-packages"))
        running = current(folder)
        said = tuyere("flash", folder, "--model", model(), "--no-push").err
        assert all(words in said for words in ("restart it", "stays in its place", "no longer takes pushes"))
        tuyere("flash", folder, "--model", model(70), "--no-push")
        assert running.exists()
        status = subprocess.check_output([folder / "bin/tuyere", "gateway", "status"])
        assert json.loads(status)["running"] == running.name
    assert list(current(folder).glob("lib/numpy/__pycache__/*"))


def test_flashing_again_keeps_state_and_one_release_to_go_back_to(tuyere, tmp_path, model):
    folder, flags = tmp_path / "gateway", ("--no-push", "--serial", "/dev/ttyNONE")
    assert "not plugged in" in tuyere("flash", folder, "--model", model(), *flags).err
    first = current(folder)
    (folder / "state").mkdir()
    (folder / "state/kept").touch()
    assert "already there" in tuyere("flash", folder, "--model", model(), *flags).err
    assert "runs with settings" in tuyere("flash", folder, "--model", model(), "--no-push", fails=True).err
    tuyere("flash", folder, "--model", model(50), *flags)
    assert current(folder) != first
    tuyere("flash", folder, "--back")
    assert current(folder) == first and (folder / "state/kept").exists()
    for worn_out in (LIBRARY, "lib/tuyere/__pycache__/cli.*"):
        os.truncate(next(current(folder).glob(worn_out)), 100)
        tuyere("flash", folder, "--model", model(), *flags)
        assert subprocess.run([folder / "bin/tuyere", "start", "--check"]).returncode == 0
    assert not (current(folder) / "lib/cryptography").exists()


def test_files_that_settings_name_are_carried_privately(tuyere, tmp_path, model, monkeypatch):
    model()
    monkeypatch.setenv("PAGE", "page-token-0123456789")
    (tmp_path / "password").write_text("broker-password-1")
    (tmp_path / "g.toml").write_text(
        '[broker]\nurl = "mqtt://127.0.0.1:1"\nusername = "u"\npassword = { file = "password" }\n'
        '[http]\ntoken = { env = "PAGE" }\n[sinks.log]\ntype = "jsonl"\nfile = "logs/alarms.jsonl"\n' + SERIAL
    )
    folder = tmp_path / "gateway"
    plan = tuyere("flash", folder, "--config", tmp_path / "g.toml", "--dry-run")
    assert "broker_password" in plan.out and not folder.exists() and not (tmp_path / "key.pem").exists()
    said = tuyere("flash", folder, "--config", tmp_path / "g.toml", "--no-push")
    assert not any(
        secret in "".join([*plan, *said]) for secret in ("page-token-0123456789", "broker-password-1")
    )
    home = current(folder) / "settings"
    settings = tomllib.loads((home / "gateway.toml").read_text())
    assert (home / settings["broker"]["password"]["file"]).read_text() == "broker-password-1"
    assert (home / settings["http"]["token"]["file"]).read_text() == "page-token-0123456789"
    assert (home / settings["sinks"]["log"]["file"]).resolve() == folder / "state/alarms.jsonl"
    assert "name" not in settings  # so that it takes the gateway's, and not this machine's
    assert {stat.S_IMODE(path.stat().st_mode) for path in (home, *home.iterdir())} == {0o700, 0o600}


@pytest.mark.parametrize(
    ("table", "libraries"),
    [
        ("", set()),
        ('[sources.b]\ntype = "mqtt"\ntopic = "plant/+"', set()),
        ('[sources.b]\ntype = "mqtt"\ntopic = "spBv1.0/#"', {"protobuf"}),
        (
            '[sources.b]\ntype = "modbus"\nurl = "tcp://h:1"\ntags = [{name="a", address=0, type="int16"}]',
            {"pymodbus"},
        ),
        (
            '[sources.b]\ntype = "opcua"\nurl = "opc.tcp://h:1"\nsecurity = "none"\nnodes = {a = "i=1"}',
            {"asyncua"},
        ),
    ],
)
def test_a_gateway_gets_only_the_libraries_that_it_needs(tmp_path, model, table, libraries):
    model()
    (tmp_path / "g.toml").write_text(f'[broker]\nurl = "mqtt://h"\n{SERIAL}{table}')
    assert load_bundle(tmp_path / "g.toml", {}).libraries == libraries


def test_a_missing_secret_is_named(tmp_path, model):
    model()
    (tmp_path / "g.toml").write_text('[http]\ntoken = { file = "lost" }\n' + SERIAL)
    with pytest.raises(TuyereError, match=r"http\.token: .*lost"):
        load_bundle(tmp_path / "g.toml", {})


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--arch", "armv7l"], "32-bit"),
        (["--arch", "mips"], "choose aarch64 or x86_64"),
        (["--python", "3.9"], "3.11 or later"),
        (["--python", "3.99", "--wheels", "."], "no wheel of numpy"),
        (["--service"], "needs settings"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(tuyere, tmp_path, model, flags, reason):
    assert reason in tuyere("flash", tmp_path / "gateway", "--model", model(), *flags, fails=True).err
    assert not (tmp_path / "gateway").exists()


@pytest.mark.parametrize(
    ("system", "reason"),
    [({"machine": 40}, "32-bit"), ({"python": "python3.9"}, "Python 3.9"), ({"glibc": "2.24"}, "glibc 2.24")],
)
def test_a_card_that_will_not_do_is_refused(tuyere, tmp_path, model, system, reason):
    card = make_system(tmp_path / "card", **system)
    assert reason in tuyere("flash", card, "--model", model(), fails=True).err


def test_a_card_says_what_to_build_for(tuyere, tmp_path, model):
    card = make_system(tmp_path / "card", python="python3.13")
    plan = tuyere("flash", card, "--model", model(), "--dry-run").out
    assert "aarch64, Python 3.13" in plan and str(card / "opt/tuyere") in plan


@pytest.mark.parametrize(
    ("there", "reason"),
    [
        (["releases/v1"], "no flash made"),
        (["bin/tuyere"], "no flash made"),
        (["cmdline.txt", "config.txt"], "boot"),
    ],
)
def test_a_folder_with_another_use_is_refused(tuyere, tmp_path, model, there, reason):
    for name in there:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert reason in tuyere("flash", tmp_path, "--model", model(), "--no-push", fails=True).err


@pytest.mark.parametrize("host", ["192.0.2.7", "raspberrypi.local", "boiler-house:/opt/tuyere"])
def test_a_host_without_its_user_does_not_become_a_folder(tuyere, tmp_path, model, monkeypatch, host):
    monkeypatch.chdir(tmp_path)
    assert f"USER@{host}" in tuyere("flash", host, "--model", model(), "--dry-run", fails=True).err


def test_a_full_disk_is_refused(tuyere, tmp_path, model, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=10**7)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "10 MB free" in tuyere("flash", tmp_path / "gateway", "--model", model(), fails=True).err


def test_every_kernel_compiles_for_a_pi():
    assert int.from_bytes(kernel_library("aarch64")[18:20], "little") == 183  # ELF's number for it


def test_the_exported_library_gives_replays_results_without_a_compiler(tuyere, tmp_path, detector):
    tuyere("export", detector, "--native", tmp_path / "native")
    script = (
        "import sys; sys.modules['numba'] = sys.modules['llvmlite'] = None; "
        "from tuyere.engine import load_model; load_model(sys.argv[1])"
    )
    environment = os.environ | {"TUYERE_KERNELS": str(tmp_path / "native" / LIBRARY)}
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "native" / detector.name], env=environment, check=True
    )


def flashed_settings(folder):
    return tomllib.loads((current(folder) / "settings/gateway.toml").read_text())


def test_flashing_again_keeps_the_name_until_another_is_given(tuyere, tmp_path, model):
    folder = tmp_path / "gateway"
    flags = "flash", folder, "--no-push", "--model", model(), "--broker", "mqtt://h", "--topic", "a/+"
    tuyere(*flags, "--name", 'hall "é"')
    said = tuyere(*flags).err
    assert flashed_settings(folder)["name"] == 'hall "é"' and "named like its host" not in said
    assert "already there" in tuyere(*flags).err
    tuyere(*flags, "--name", "yard")
    assert flashed_settings(folder)["name"] == "yard"


def test_a_flag_that_is_left_out_drops_nothing_unless_that_is_asked_for(tuyere, tmp_path, model, monkeypatch):
    folder = tmp_path / "gateway"
    (config := tmp_path / "g.toml").write_text('commands = true\n[alarms.hot]\nsignal = "a"\nabove = 80\n')
    flash = "flash", folder, "--no-push", "--broker", "mqtt://u@h", "--topic", "a/+", "--model", model()
    flags = {
        "alarms": ("--config", config),
        "zone": ("--zone", "Europe/Berlin"),
        "sources.mqtt.topic": ("--topic", "b/+"),
        "sources.serial": ("--serial", "/dev/ttyNONE"),
        "models.fan": ("--model", model(name="fan")),
    }

    def without(*left_out):
        return [word for name, words in flags.items() if name not in left_out for word in words]

    monkeypatch.setenv("TUYERE_BROKER_PASSWORD", "broker-password-1")
    tuyere(*flash, *without())
    first = current(folder)
    for name in flags:
        assert name in tuyere(*flash, *without(name), fails=True).err
    monkeypatch.delenv("TUYERE_BROKER_PASSWORD")
    assert "broker.password" in tuyere(*flash, *without(), fails=True).err
    assert current(folder) == first
    assert "no longer has broker.password" in tuyere(*flash, *without(), "--replace").err
    config.write_text('[alarms.hot]\nsignal = "a"\nabove = 80\n')
    said = tuyere(*flash, *without("models.fan"), "--model", model(name="blower")).err
    assert "no longer has commands, models.fan" in said
