import shutil

import pytest

from support import wait_for
from support.models import START, messages, normal_readings

pytestmark = pytest.mark.slow

DAMAGE = {
    "empty": lambda content: b"",
    "half": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
}


def states(agent):
    return {alarm["device"]: (alarm["state"], alarm["id"]) for alarm in agent.api("alarms")}


def raise_three(agent, client):
    """One is left active, one acknowledged and one shelved."""
    agent.wait_for_sources()
    for n in range(3):
        client.publish(f"plant/d{n}", {"time": START, "a": 99})
    agent.wait_for_rows(3)
    agent.command("acknowledge", occurrence=states(agent)["d1"][1])
    agent.command("shelve", occurrence=states(agent)["d2"][1], duration="1h")
    before = states(agent)
    assert [before[f"d{n}"][0] for n in range(3)] == ["active", "acknowledged", "shelved"]
    return before


def test_alarms_keep_their_state_and_id_through_a_kill_and_then_clear(gateway, client):
    with gateway() as agent:
        before = raise_three(agent, client)
        agent.kill()
        assert states(agent.start()) == before
        agent.wait_for_sources()
        client.publish("plant/d1", {"time": START + 1, "a": 1})
        (normal,) = wait_for(lambda: client.events("alarm", state="normal"))
        assert normal["occurrence"] == before["d1"][1].partition("-")[0]
        wait_for(lambda: ("tuyere/gw/alarm/d1/limits/hot/a", b"") in client.heard)


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_one_damaged_file_loses_no_alarm(gateway, client, tmp_path, damage):
    with gateway() as agent:
        before = raise_three(agent, client)
        agent.kill()
        sound = shutil.copytree(agent.state, tmp_path / "sound")
        for path in sound.iterdir():
            shutil.rmtree(agent.state)
            shutil.copytree(sound, agent.state)
            (agent.state / path.name).write_bytes(DAMAGE[damage](path.read_bytes()))
            assert states(agent.start()) == before, path.name
            agent.kill()
        assert "restored from the spare" in agent.output


def test_with_every_file_damaged_the_agent_says_so_and_goes_on(gateway, client):
    with gateway() as agent:
        raise_three(agent, client)
        agent.stop()
        for path in agent.state.iterdir():
            path.write_bytes(b"not a database" * 500)
        agent.start().wait_for_sources()
        assert "are lost" in agent.api("overview")["status"]["notices"][0]
        assert len(list(agent.state.glob("*.damaged-1"))) == 2
        client.publish("plant/d9", {"a": 99})
        wait_for(lambda: client.events("alarm", device="d9"))


def test_on_a_full_disk_alarms_go_on_and_are_kept_once_there_is_room(gateway, client):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can limit another process")
    with gateway() as agent:
        agent.wait_for_sources()
        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        client.publish("plant/d0", {"a": 99})
        (alarm,) = wait_for(lambda: client.events("alarm", name="hot"))
        wait_for(lambda: client.events("alarm", name="storage", state="active"))
        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_for(lambda: client.events("alarm", name="storage", state="cleared-unacknowledged"))
        agent.kill()
        assert states(agent.start())["d0"] == ("active", alarm["id"])


def test_a_restart_does_not_learn_a_present_fault_but_a_new_baseline_does(
    gateway, client, detector, tmp_path
):
    values = normal_readings(1500, seed=3)
    values[600:, 2] += 30
    stream = iter(messages(values))

    only_new = f"[models.pump]\nfile = '{detector}'\ndevices = ['new']\n"

    def send(count):
        before = agent.wait_for_sources().metric("rows_total")
        for _ in range(count):
            client.publish("plant/new", next(stream))
        agent.wait_for_rows(before + count)

    with gateway(only_new) as agent:
        send(600)
        assert not agent.api("alarms")
        agent.stop()
        del agent.words[-2:]  # its source gets another name, which is no reason to forget
        (tmp_path / "gateway.toml").write_text(
            only_new + '[sources.renamed]\ntype = "mqtt"\ntopic = "plant/+"'
        )
        agent.start()
        send(20)
        assert [alarm["causes"][0] for alarm in agent.api("alarms") if alarm["name"] == "anomaly"] == ["c"]
        before = states(agent)
        agent.kill()
        agent.start()
        send(380)
        assert states(agent) == before
        agent.command("rebaseline", device="new")
        agent.command("acknowledge", occurrence="all")
        send(500)
        assert not agent.api("alarms")
        assert agent.api("devices?search=new")["counts"] in ({"good": 1}, {"drift": 1})


def test_an_alarm_whose_rule_was_removed_does_not_stand_for_ever(gateway, client):
    with gateway() as agent:
        raise_three(agent, client)
    with gateway('[alarms.cold]\nsignal = "a"\nbelow = 0') as agent:
        assert not agent.api("alarms")
