import json
import os
import ssl
import subprocess

import pytest
import trustme

from support import program, wait_for
from support.agent import Agent
from support.broker import Client, Mosquitto
from support.models import START, messages, normal_readings, recording
from support.proxy import Proxy, hanging_up_on
from tuyere.engine import load_model
from tuyere.times import format_time
from tuyere_trainer.replaying import replay


def faulty(rows=300, start=200):
    values = normal_readings(rows, seed=5)
    values[start:, 1] += 25
    return values


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_a_fault_is_alarmed_with_its_cause_and_its_own_time(gateway, client, detector, protocol):
    with gateway("", "--model", detector, "--protocol", protocol) as agent:
        wait_for(lambda: client.events("status", state="online"))
        for message in messages(faulty()):
            client.publish("plant/d0", message)
        (alarm,) = wait_for(lambda: client.events("alarm", state="active", name="anomaly"))
        assert (alarm["device"], alarm["model"], alarm["causes"][0]) == ("d0", "pump", "b")
        assert format_time(START + 200) <= alarm["time"] <= format_time(START + 205)
        wait_for(lambda: "ACTIVE  d0  anomaly  b " in agent.output)
    wait_for(lambda: client.events("status", state="offline"))


def test_scores_agree_at_once_in_chunks_and_through_the_agent_and_never_look_ahead(gateway, client, detector):
    values, model = faulty(1000, 950), load_model(detector)
    values[300:330, 0] += 25

    def scored(values, **how):
        return replay(model, recording(values, range(START, START + 1000)), **how)

    whole = scored(values)
    assert scored(values, block_rows=7).outputs["score"].tobytes() == whole.outputs["score"].tobytes()
    other = values.copy()
    other[900:] = 0
    assert scored(other).outputs["score"][:900].tobytes() == whole.outputs["score"][:900].tobytes()
    with gateway("", "--model", detector) as agent:
        agent.wait_for_sources()
        for message in messages(values):
            client.publish("plant/d0", message).wait_for_publish()
        agent.wait_for_rows(1000)
        expected = [(format_time(change.time), change.score) for change in whole.changes if change.on]
        wait_for(lambda: len(client.events("alarm", state="active")) >= len(expected))
        assert [(each["time"], each["score"]) for each in client.events("alarm", state="active")] == expected
        assert len(expected) >= 2
        live = agent.api("device?name=d0")[0]["readings"]["values"][-1]
        assert live == pytest.approx(whole.outputs["score"][-len(live) :], rel=1e-5)


def test_after_a_broker_that_keeps_nothing_restarts_readings_are_scored_and_state_is_published_again(
    gateway, broker
):
    with gateway() as agent:
        for count in (10, 20):
            with Client(broker.port) as client:
                wait_for(lambda: client.events("status", state="online"))
                for _ in range(10):
                    client.publish("plant/d0", {"a": 90})
                agent.wait_for_rows(count)
                wait_for(lambda: client.events("alarm", state="active", name="hot"))
            broker.stop()
            broker.start()
        assert agent.metric("rows_total") == 20


def test_each_bad_message_is_counted_and_the_next_good_one_is_scored(gateway, client):
    bad = [b'{"a": 2', b"", b"\xff\xfe", b"[]", b'{"a": NaN}', b"x" * 2_000_000, bytes(10**7), b"[" * 100_000]
    with gateway() as agent:
        agent.wait_for_sources()
        for count, payload in enumerate(bad, 1):
            client.publish(f"plant/bad{count}", payload)
            client.publish("plant/d0", {"a": count})
            agent.wait_for_rows(count)
            assert agent.metric("dropped_total") == count
        assert agent.metric("dropped_total", "too-large") == 2


def test_a_backlog_alarms_once_however_often_it_is_sent(gateway, client):
    backlog = [{"time": START + n, "a": 90 if 10 <= n < 20 else 50} for n in range(50)]
    with gateway() as agent:
        agent.wait_for_sources()
        for message in backlog * 3:
            client.publish("plant/d0", message)
        wait_for(lambda: agent.metric("dropped_total") == 100)
        wait_for(lambda: client.events("alarm", state="cleared-unacknowledged"))
        assert [each["time"] for each in client.events("alarm")] == [format_time(START + n) for n in (10, 20)]


def test_what_is_sent_while_the_agent_is_away_waits_for_it(gateway, client):
    with gateway() as agent:
        agent.wait_for_sources().kill()
        client.publish("plant/d0", {"time": START, "a": 99}).wait_for_publish()
        agent.start()
        wait_for(lambda: client.events("alarm", state="active", time=format_time(START)))


def test_a_limit_judges_a_retained_reading_of_unknown_age(gateway, client):
    client.publish("plant/d0", {"a": 99}, retain=True).wait_for_publish()
    with gateway():
        wait_for(lambda: client.events("alarm", device="d0", name="hot", state="active"))


def test_known_devices_are_still_scored_past_the_limit_of_devices(gateway, client):
    with gateway('max_devices = 5\n[alarms.hot]\nsignal = "a"\nabove = 80') as agent:
        agent.wait_for_sources()
        for n in range(100):
            client.publish(f"plant/d{n}", {"a": 1})
        client.publish("plant/d0", {"a": 99})
        wait_for(lambda: client.events("alarm", device="d0"))
        assert agent.metric("dropped_total", "too-many-devices") == 95


@pytest.fixture
def locked(tmp_path):
    """The settings of a broker that wants TLS and a password."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", tmp_path / "users", "op", "s3cr3t-word"], check=True
    )
    (tmp_path / "gateway.toml").write_text('[alarms.hot]\nsignal = "a"\nabove = 80')
    files = {"certfile": "server.pem", "keyfile": "server.pem", "password_file": "users"}
    return "allow_anonymous false", *(f"{setting} {tmp_path / name}" for setting, name in files.items())


def secure_agent(folder, broker, password, *words):
    flags = "--broker", f"mqtts://op@127.0.0.1:{broker.port}", "--topic", "plant/+", *words
    return Agent(
        folder, folder / "gateway.toml", *flags, env={**os.environ, "TUYERE_BROKER_PASSWORD": password}
    )


def operator(folder, broker):
    def log_in(client):
        client.tls_set_context(ssl.create_default_context(cafile=folder / "ca.pem"))
        client.username_pw_set("op", "s3cr3t-word")

    return Client(broker.port, prepare=log_in)


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_tls_and_login_carry_messages_of_every_size_and_the_password_shows_nowhere(
    tmp_path, locked, protocol
):
    flags = "--ca", tmp_path / "ca.pem", "--protocol", protocol
    with (
        Mosquitto(tmp_path, *locked) as broker,
        operator(tmp_path, broker) as client,
        secure_agent(tmp_path, broker, "s3cr3t-word", *flags) as agent,
    ):
        agent.wait_for_sources()
        for n in range(300):
            client.publish("plant/d0", json.dumps({"a": n, "pad": "x" * n * 100}))
        agent.wait_for_rows(300)
        wait_for(lambda: client.events("alarm", state="active"))
        assert "s3cr3t" not in agent.output + agent.get("/api/overview") + agent.get("/metrics") + str(
            client.heard
        )


@pytest.mark.parametrize(
    ("password", "trusted", "why"), [("wrong", True, "refused us"), ("s3cr3t-word", False, "verify")]
)
@pytest.mark.slow
def test_a_wrong_password_or_an_unknown_authority_gives_one_clear_line(
    tmp_path, locked, password, trusted, why
):
    flags = ["--ca", tmp_path / "ca.pem"] * trusted
    with Mosquitto(tmp_path, *locked) as broker, secure_agent(tmp_path, broker, password, *flags) as agent:
        wait_for(lambda: agent.api("alarms"))
        (line,) = (line for line in agent.output.splitlines() if "cannot reach the broker" in line)
        assert why in line


@pytest.mark.slow
def test_an_alarm_that_the_broker_refuses_is_kept_until_it_is_allowed(tmp_path):
    (tmp_path / "rules").write_text("topic readwrite plant/#\ntopic read tuyere/#\n")
    (tmp_path / "gateway.toml").write_text('[alarms.hot]\nsignal = "a"\nabove = 80')
    with (
        Mosquitto(tmp_path, f"acl_file {tmp_path / 'rules'}") as broker,
        Client(broker.port) as client,
        Agent(tmp_path, tmp_path / "gateway.toml", "--broker", broker.url, "--topic", "plant/+") as agent,
    ):
        agent.wait_for_sources()
        client.publish("plant/d0", {"a": 99})
        wait_for(lambda: not agent.metric("sink_up", "broker"))
        (tmp_path / "rules").write_text("topic readwrite #\n")
        broker.process.send_signal(1)
        wait_for(lambda: client.events("alarm", name="hot", state="active"))


def test_a_backlog_with_no_times_of_its_own_is_still_scored_row_by_row(gateway, client, detector):
    with gateway("", "--model", detector) as agent:
        agent.wait_for_sources().stop()
        for row in faulty().tolist():
            sent = client.publish("plant/d0", dict(zip("abc", row, strict=True)))
        sent.wait_for_publish()
        agent.start()
        wait_for(lambda: client.events("alarm", state="active", name="anomaly"))


@pytest.mark.slow
def test_an_alarm_that_makes_the_broker_hang_up_is_one_further_alarm(tmp_path, broker, client):
    (tmp_path / "gateway.toml").write_text('[alarms.hot]\nsignal = "a"\nabove = 80')
    with (
        Proxy(broker, hanging_up_on(lambda packet: len(packet.topic) > 256)) as proxy,
        Agent(tmp_path, tmp_path / "gateway.toml", "--broker", proxy.url, "--topic", "plant/+") as agent,
    ):
        agent.wait_for_sources()
        for device in ("é" * 45, "kiln"):
            client.publish(f"plant/{device}", {"a": 99})
        (lost, *_) = wait_for(lambda: client.events("alarm", name="alarm-lost"))
        assert lost["message"].startswith(f"hot a of {'é' * 45} (active at ")
        assert "went only in brief" in lost["message"]
        assert {it["device"] for it in client.events("alarm", name="hot")} == {"é" * 45, "kiln"}
        assert {it["name"] for it in client.events("alarm")} == {"hot", "alarm-lost"}
