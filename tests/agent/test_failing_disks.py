"""State on a real file system that is full or read-only. Each test mounts one, in a namespace of its own."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import wraps
from pathlib import Path

import pytest

from support import wait_for
from support.agent import Agent
from support.broker import Client, Mosquitto
from tuyere.store.database import Database

OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
SCRIPT = """
import pathlib, runpy, sys
file, name, folder, arguments = sys.argv[1:]
runpy.run_path(file)[name].__wrapped__(pathlib.Path(folder), **eval(arguments))
"""


def on_a_small_disk(test):
    """Runs the test in a child process, for which `tmp_path/state` is a disk of 4 MB."""

    @wraps(test)
    def run(tmp_path, **arguments):
        (tmp_path / "state").mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "none", tmp_path / "state"]
        if not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, *mount]).returncode:
            pytest.skip("this user may not have mounts of its own")
        child = [sys.executable, "-c", SCRIPT, __file__, test.__name__, tmp_path, repr(arguments)]
        script = f'{" ".join(mount[:-1])} "$0" && exec "$@"'
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        subprocess.run([*OWN_MOUNTS, "sh", "-c", script, mount[-1], *child], env=environment, check=True)

    return run


def spoil(disk, how):
    if how == "read-only":
        subprocess.run(["mount", "-o", "remount,ro,bind", disk], check=True)
    else:
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(5 * 10**6))


def mend(disk):
    subprocess.run(["mount", "-o", "remount,rw,bind", disk], check=True)
    (disk / "filler").unlink(missing_ok=True)


def keep(database, key):
    database.put("standing", key, b"x", urgent=True)
    database.commit()


@pytest.mark.parametrize("how", ["read-only", "full"])
@pytest.mark.parametrize("before", ["nothing", "a stop", "a kill", "damage"])
@on_a_small_disk
def test_a_start_reads_what_is_there_and_writes_once_it_can(tmp_path, how, before):
    disk = tmp_path / "state"
    folder = disk / "gw"
    old = [] if before == "nothing" else ["a"]
    if old:
        keep(database := Database(tmp_path / "sound"), "a")
        if before != "a kill":
            database.close()
        shutil.copytree(tmp_path / "sound", folder)
    if before == "damage":
        (folder / "state.db").write_bytes(b"not a database" * 500)
    spoil(disk, how)
    database = Database(folder)
    for key in "bcd":
        keep(database, key)
    assert database.problem
    assert [key for key, _ in database.items("standing")] == [*old, *"bcd"]
    mend(disk)
    keep(database, "e")
    assert database.problem is None
    database.close()
    database = Database(folder)
    assert ([key for key, _ in database.items("standing")], database.loss) == ([*old, *"bcde"], None)
    assert len(list(folder.glob("*damaged*"))) == (before == "damage")


@pytest.mark.slow
@on_a_small_disk
def test_an_agent_that_starts_on_a_read_only_disk_keeps_its_alarms_and_clears_them(tmp_path):
    def states():
        return {alarm["device"]: alarm["state"] for alarm in agent.api("alarms")}

    (settings := tmp_path / "gateway.toml").write_text('[alarms.hot]\nsignal = "a"\nabove = 80\n')
    with (
        Mosquitto(tmp_path) as broker,
        Client(broker.port, "tuyere/#") as client,
        Agent(tmp_path, settings, "--broker", broker.url, "--topic", "plant/+") as agent,
    ):
        agent.wait_for_sources()
        for device in "kiln", "pump":
            client.publish(f"plant/{device}", {"a": 99})
        (pump,) = wait_for(lambda: client.events("alarm", device="pump"))
        agent.command("shelve", occurrence=pump["occurrence"], duration="1h")
        agent.kill()
        spoil(agent.state, "read-only")
        agent.start().wait_for_sources()
        client.publish("plant/kiln", {"a": 1})
        wait_for(lambda: client.events("alarm", device="kiln", state="cleared-unacknowledged"))
        wait_for(lambda: states() == {"kiln": "cleared-unacknowledged", "pump": "shelved", "gw": "active"})
        mend(agent.state)
        wait_for(lambda: client.events("alarm", name="storage", state="cleared-unacknowledged"))
        before = states()
        agent.kill()
        agent.start()
        assert states() == before
