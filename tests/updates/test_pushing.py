import json
import os
import threading
import time

import numpy as np
import pytest
from msgspec.structs import replace

from support import wait_for
from support.broker import Client
from support.models import saved
from tuyere.engine import load_model
from tuyere.model import StageSpec

pytestmark = pytest.mark.slow


def heavy(path, megabytes=3):
    """The same model, with weights that do not compress."""
    ballast = np.random.default_rng(0).integers(0, 256, megabytes * 10**6, np.uint8)
    arrays = {"weights": np.ones((1, 2)), "bias": np.zeros(1), "ballast": ballast}
    stage = StageSpec(kind="linear", reads=["inputs"], writes="sum", arrays=arrays)
    return saved(replace(load_model(path), stages=[stage]), path)


def test_a_model_of_many_parts_is_swapped_in_with_no_reading_missed(site):
    new, sent, done = heavy(site.model(50)), [], threading.Event()

    def stream():
        while not done.wait(0.01):
            sent.append(len(sent) / 1000)
            site.publish(sent[-1])

    (streaming := threading.Thread(target=stream)).start()
    try:
        assert "probation" in site.run("push", new).out
    finally:
        done.set()
        streaming.join()
    wait_for(lambda: len(site.client.events("value")) >= len(sent))
    assert [event["value"] for event in site.client.events("value")] == sent
    assert site.report()["running"] == site.digest(new) and site.alarms_at(60)


def test_a_pushed_model_outlives_restarts_until_it_is_rolled_back(site):
    site.run("push", site.model(70), "--probation", "0")
    site.run("push", site.model(50), "--probation", "0")
    site.agent.kill()
    site.start()
    assert site.alarms_at(60)
    site.run("rollback")
    assert not site.alarms_at(60) and site.alarms_at(80)
    site.run("rollback")
    site.agent.kill()
    site.start()
    assert not site.alarms_at(80) and site.report()["running"] == site.digest(site.first)
    assert "no earlier model" in site.run("rollback", fails=True).err
    assert not list(site.agent.state.glob("updates/*.tuyere"))


def test_a_ledger_from_before_file_names_were_kept_opens_whole(site):
    pushed, folder = site.model(50), site.folder / "gw/state/updates"
    history = [site.digest(site.first), site.digest(pushed)]
    site.agent.stop()
    folder.mkdir(exist_ok=True)
    (folder / f"{history[1]}.tuyere").write_bytes(pushed.read_bytes())
    (folder / "ledger.json").write_text(json.dumps({"format": 1, "models": {"pump": {"history": history}}}))
    site.start()
    assert [site.report()[key] for key in ("previous", "running", "file")] == [*history, ""]
    assert site.alarms_at(60)


def test_a_gateway_that_was_offline_catches_up_with_the_last_push(site):
    site.agent.stop()
    for limit in (70, 50):
        last = site.model(limit)
        assert "offline" in site.run("push", last, "--probation", "0").out
    assert "pending" in site.run("fleet").out
    site.start()
    site.wait(running=site.digest(last), state="running")
    assert site.alarms_at(60)
    with Client(site.broker.port, "tuyere/$models/#") as late:  # the broker keeps only what is still wanted
        wait_for(lambda: late.heard)
        assert {topic.split("/")[2] for topic, _ in late.heard} == {site.digest(last)}


def test_a_push_that_was_not_yet_taken_can_be_withdrawn(site):
    site.run("push", kept := site.model(70), "--probation", "0")
    site.agent.stop()
    site.run("push", site.model(50), "--probation", "0")
    site.run("rollback")
    site.run("rollback")
    sequence = json.loads(site.run("fleet", "--json").out)[0]["pending"]["pump"]["sequence"]
    site.start()
    assert site.wait(sequence=sequence, state="running")["running"] == site.digest(kept)


def test_withdrawing_a_push_does_not_end_the_probation_of_the_one_before(site):
    site.run("push", tried := site.model(70))
    site.agent.stop()
    site.run("push", site.model(50))
    site.run("rollback")
    sequence = json.loads(site.run("fleet", "--json").out)[0]["pending"]["pump"]["sequence"]
    site.start()
    wait_for(lambda: site.report()["sequence"] == sequence and site.report()["state"] != "receiving")
    assert (site.report()["state"], site.report()["running"]) == ("probation", site.digest(tried))


def test_a_gateway_that_went_back_by_itself_is_not_sent_further_even_on_a_full_disk(site):
    site.run("push", good := site.model(70), "--probation", "0")
    site.run("push", site.model(10))
    site.feed(*[0, 20] * 15)
    site.wait(state="rolled-back")
    assert "roll back again" in site.run("rollback", "--all").out
    assert site.report()["running"] == site.digest(good)
    (site.agent.state / "updates/.ledger.json.new").mkdir()  # so that the ledger cannot be written
    site.run("rollback")
    assert not site.alarms_at(80)


def test_a_shadow_is_never_heard_and_reports_how_its_alarms_differ(site):
    site.run("push", new := site.model(50, names="a"), "--shadow")
    site.feed(0, 120, 0, 60, 0, 60, 0)
    wait_for(lambda: site.report()["difference"]["only_new"] == 2)
    assert "both: 1, only the old: 0, only the new: 2" in site.run("fleet").out
    assert len(site.client.events("alarm", state="active")) == 1 and len(site.client.events("value")) == 7
    site.agent.stop()
    site.start()
    assert site.report()["shadow"] == site.digest(new) and not site.alarms_at(60)
    site.run("rollback")
    assert (site.report()["shadow"], site.report()["running"]) == (None, site.digest(site.first))


def test_another_model_in_the_settings_takes_the_place_of_a_pushed_one(site):
    site.run("push", site.model(50), "--probation", "0")
    site.agent.stop()
    site.model(200, "pump")
    site.start()
    assert not site.alarms_at(150) and site.alarms_at(250) and site.report()["previous"] is None


def test_damage_to_a_pushed_model_or_to_the_ledger_stops_nothing(site):
    site.run("push", site.model(70), "--probation", "0")
    site.run("push", last := site.model(50), "--probation", "0")
    site.agent.kill()
    os.truncate(site.agent.state / f"updates/{site.digest(last)}.tuyere", 100)
    site.start()
    assert site.report()["state"] == "rolled-back" and not site.alarms_at(60) and site.alarms_at(80)
    site.agent.kill()
    (site.agent.state / "updates/ledger.json").write_bytes(bytes(100))
    site.start()
    site.wait(running=site.digest(last))  # from the order that the broker retains
    assert "was damaged" in site.agent.output


def test_an_agent_killed_at_any_step_runs_one_whole_model_and_then_finishes(site):
    folder = site.agent.state / "updates"
    for limit in (70, 60, 50):
        new = heavy(site.model(limit))
        site.agent.stop()
        site.run("push", new, "--probation", "0")
        reached = {
            70: lambda: True,
            60: (folder / f"{site.digest(new)}.tuyere").exists,
            50: lambda new=new: site.digest(new) in (folder / "ledger.json").read_text(),
        }[limit]
        site.agent.start()
        wait_for(reached)
        site.agent.kill()
        site.start()
        assert site.alarms_at(120)
        site.wait(running=site.digest(new), state="running")
        assert site.alarms_at(limit + 1)


def test_a_canary_keeps_a_bad_model_from_the_rest_and_lets_a_good_one_through(site):
    other, done = site.gateway("other"), threading.Event()

    def stream():
        while not done.wait(0.05):
            site.publish(0, 20)

    site.start(other, "other")
    (streaming := threading.Thread(target=stream)).start()
    try:
        assert "--to NAME or --all" in site.run("push", site.first, fails=True).err
        said = site.run("push", site.model(10), "--all", "--canary", "gw", fails=True)
        assert "flooded" in said.err and "the canary did not pass" in said.out
        assert site.report("other")["sequence"] == 0
        began = time.monotonic()
        site.run("push", good := site.model(50), "--all", "--canary", "gw", "--probation", "2s")
        assert time.monotonic() - began > 2
        assert site.report()["running"] == site.report("other")["running"] == site.digest(good)
    finally:
        done.set()
        streaming.join()
        other.kill()


def test_fleet_shows_state_models_and_alarms_and_names_stay_text(site):
    assert site.alarms_at(120)
    site.client.publish("tuyere/odd%1B[2J/status", {"state": "offline"}, retain=True)
    site.client.publish("tuyere/junk/status", b"\xff[", retain=True).wait_for_publish()
    wait_for(lambda: site.client.events("alarm", state="active"))
    gateway, odd = json.loads(site.run("fleet", "--json").out)
    assert (gateway["state"], gateway["models"][0]["name"], odd["state"]) == ("online", "pump", "offline")
    assert [alarm["name"] for alarm in gateway["active_alarms"]] == ["high"]
    table = site.run("fleet").out
    assert f"{site.digest(site.first)[:12]} pump.tuyere" in table and "\x1b" not in table
    assert "50.tuyere" in site.run("push", site.model(50), "--all").out  # the odd one is long gone
    assert "offline" in site.run("fleet", "--forget", "gw", fails=True).err
    site.agent.stop()
    site.run("fleet", "--forget", "gw")
    assert "gw" not in site.run("fleet").out


def test_a_broker_that_is_not_there_is_named(tuyere, broker):
    broker.stop()
    assert "cannot use the broker" in tuyere("fleet", "--broker", broker.url, fails=True).err
