import pytest

from support import wait_for
from support.agent import Agent
from support.recommender import log_of, taste_of
from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import plans_of
from tuyere.agent.settings.loader import check_settings
from tuyere.stages.recommender.ranker import Ranker
from tuyere_deploy.keys import VARIABLE
from tuyere_trainer import api


@pytest.fixture(scope="module")
def remedies(tmp_path_factory):
    path = tmp_path_factory.mktemp("recommender") / "remedies.tuyere"
    api.save(api.train("recommender", log_of(range(60), 5), method="linear"), path)
    return path


def ask(client, payload, model="remedies"):
    before = len(client.events("recommended"))
    client.publish(f"tuyere/gw/recommend/{model}", payload)
    return wait_for(lambda: client.events("recommended")[before:])[0]


def test_it_answers_over_mqtt_without_any_source(remedies, broker, client, tmp_path):
    with Agent(tmp_path, "--model", remedies, "--broker", broker.url) as agent:
        wait_for(lambda: client.events("status"))
        expected = Ranker.of(api.load(remedies)).advise("u-2", 4)
        reply = ask(client, {"user": "u-2", "top": 4, "id": 7})
        assert reply == {"id": 7, "ok": True, "user": "u-2", "message": "", **expected._asdict()}
        stranger = ask(client, {"user": 12})
        assert (stranger["basis"], len(stranger["items"])) == ("popular", 10)
        assert "popular items" in stranger["message"]

        wrong = [b"", b"\xff", b"[" * 4000, b'{"user": "\xff"}', b" " * 5000, {"user": " "}, {"usr": "u-1"}]
        assert not any(ask(client, payload)["ok"] for payload in wrong)
        refusal = ask(client, {"user": "u-1", "top": 0, "id": "mine"})
        assert (refusal["id"], refusal["ok"]) == ("mine", False)
        assert "ask remedies" in ask(client, {"user": "u-1"}, "other")["message"]
        assert ask(client, {"user": "u-1"})["ok"]
        assert agent.api("overview")["status"]["sources"] == []


def test_an_alarm_carries_three_suggestions_if_its_device_is_known(remedies, broker, client, tmp_path):
    (tmp_path / "gateway.toml").write_text('[alarms.hot]\nsignal = "t"\nabove = 50\non_delay = 0\n')
    words = tmp_path / "gateway.toml", "--model", remedies, "--broker", broker.url, "--topic", "plant/+"
    with Agent(tmp_path, *words) as agent:
        agent.wait_for_sources()
        for device in "u-2", "stranger":
            client.publish(f"plant/{device}", {"t": 90, "user": "u-1", "item": "book-1"})
        wait_for(lambda: len(agent.api("alarms")) == 2)
        suggested = {alarm["device"]: alarm["suggestions"] for alarm in agent.api("alarms")}
        assert [taste_of(item) for item in suggested["u-2"]] == [2, 2, 2]
        assert suggested["stranger"] == []
        assert agent.metric("rows_total", "remedies") == 0


def test_a_pushed_recommender_answers_at_once(tuyere, remedies, broker, client, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "key.pem"))
    key = tuyere("push", "--show-key").out.strip()
    (tmp_path / "gateway.toml").write_text(f'[updates]\ntrusted_keys = ["{key}"]\n')
    newer = tmp_path / "newer.tuyere"
    api.save(api.train("recommender", log_of(range(60), 5, "fix"), method="linear"), newer)
    with Agent(tmp_path, tmp_path / "gateway.toml", "--model", remedies, "--broker", broker.url):
        wait_for(lambda: client.events("updates"))
        assert "no readings" in "".join(tuyere("push", newer, "--broker", broker.url, "--shadow", fails=True))
        assert ask(client, {"user": "u-1"})["items"][0].startswith("book-")
        assert "running" in tuyere("push", newer, "--broker", broker.url).out
        assert ask(client, {"user": "u-1"})["items"][0].startswith("fix-")


def test_nobody_is_told_that_its_inputs_never_came(remedies, tmp_path):
    tables = {"broker": {"url": "mqtt://127.0.0.1"}, "models": {"remedies": {"file": str(remedies)}}}
    settings = check_settings(tables, tmp_path)
    gateway = Gateway(settings, plans_of(settings))  # never entered, so it connects to nothing
    gateway.runners["remedies"].notices.tick(3600, deadline=float("inf"))
    gateway.close()
    assert gateway.runners["remedies"].notices.current == []


def test_without_a_broker_or_a_source_it_could_do_nothing(tuyere, remedies):
    assert "--broker" in tuyere("run", "--model", remedies, "--check", fails=True).err
