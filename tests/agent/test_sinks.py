import json
import os
import socket
import subprocess
import threading
import time
from collections import Counter
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import jinja2
import pytest

from support import COMMAND, HOST, process, wait_for
from support.agent import Agent
from support.broker import Client, Mosquitto
from support.models import START, echo_model, saved
from tuyere.alarms import AlarmBook, Event
from tuyere.backoff import Backoff
from tuyere.engine import Change
from tuyere.sinks.home_assistant import HomeAssistantSettings, HomeAssistantSink
from tuyere.sinks.jsonl import JsonLinesSettings, JsonLinesSink
from tuyere.sinks.mqtt import MqttSink
from tuyere.sinks.sink import SinkContext
from tuyere.sinks.webhook import WebhookSettings, WebhookSink
from tuyere.store.database import Database
from tuyere.store.outbox import Message, Outbox

pytestmark = pytest.mark.slow

HOT = '[alarms.hot]\nsignal = "a"\nabove = 80\n'
TOKEN = "hook-token-0123456789"


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            alarm = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.calls.append((server.status, self.path, self.headers["Authorization"], alarm["device"]))
            server.times.append(time.monotonic())
            server.connections.add(self.client_address)
            self.send_response(400 if alarm["device"] == "bad" else server.calls[-1][0])
            self.send_header("Location", "/elsewhere")
            self.send_header("Retry-After", server.wait)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with HTTPServer((HOST, 0), Handler) as server:
        server.calls, server.status, server.wait, server.times, server.connections = [], 302, "0", [], set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_is_retried_in_order_across_a_kill_and_its_secrets_stay_secret(
    gateway, client, hook, tmp_path
):
    (tmp_path / "url").write_text(f"http://{HOST}:{hook.server_port}/{TOKEN}\n")
    (tmp_path / "token").write_text(TOKEN + "\r\n")
    sink = '[sinks.chat]\ntype = "webhook"\nsecret_url = { file = "url" }\ntoken = { file = "token" }'
    with gateway(HOT + sink) as agent:
        agent.wait_for_sources()
        for n in range(3):
            client.publish(f"plant/d{n}", {"a": 99})
        wait_for(lambda: len(hook.calls) >= 2 and client.events("alarm", name="sink-down"))
        assert TOKEN not in agent.output + agent.get("/api/overview") + str(client.heard)
        agent.kill()
        hook.status = 204
        agent.start()
        wait_for(lambda: (204, f"/{TOKEN}", f"Bearer {TOKEN}", "d2") in hook.calls)
    assert [device for status, *_, device in hook.calls if status == 204][:3] == ["d0", "d1", "d2"]
    assert {path for _, path, *_ in hook.calls} == {f"/{TOKEN}"}


@pytest.fixture
def context(tmp_path):
    database, drops = Database(tmp_path), Counter()
    yield SinkContext("gw", Outbox(database, 10**8, drops), None, None, {}, drops, lambda: None)
    database.close()


def deliver(sink, *devices):
    sink.context.outbox.add(
        "alarms", [Message("", json.dumps({"id": it, "device": it}).encode()) for it in devices]
    )
    wait_for(lambda: sink.send() or not sink.context.outbox.alarms.waiting)


def test_a_webhook_gets_a_flood_over_few_connections_and_one_bad_message_costs_only_itself(
    context, hook, monkeypatch
):
    monkeypatch.setattr("tuyere.sinks.webhook.RETRY", Backoff(0.001, 60))
    hook.status, names = 200, [f"d{n}" for n in range(100)]
    sink = WebhookSink(
        "hook", WebhookSettings(type="webhook", url=f"http://{HOST}:{hook.server_port}"), context
    )
    deliver(sink, *names[:50], "bad", *names[50:])
    assert [device for *_, device in hook.calls] == [*names[:50], *["bad"] * 5, *names[50:]]
    assert (context.drops, sink.problem) == ({"webhook-refused": 1}, None)
    assert len(hook.connections) < 10


def test_a_webhook_that_asks_for_a_pause_gets_it(context, hook, monkeypatch):
    monkeypatch.setattr("tuyere.sinks.webhook.RETRY", Backoff(0.001, 60))
    hook.status, hook.wait = 429, "1"
    sink = WebhookSink(
        "hook", WebhookSettings(type="webhook", url=f"http://{HOST}:{hook.server_port}"), context
    )
    context.outbox.add("alarms", [Message("", b'{"id": "1", "device": "d0"}')])
    wait_for(lambda: sink.send() or hook.times[1:])
    assert hook.times[1] - hook.times[0] >= 1


class SlowLink:
    """Its broker answers only when the test does."""

    room = spare = 100

    def __init__(self):
        self.sent = []

    def publish(self, topic, payload, retain=False, receipt=None):
        self.sent.append((topic, payload, receipt or (lambda refusal: None)))

    def write(self):
        pass

    def answer(self, *refusals):
        for refusal in refusals:
            self.sent.pop(0)[2](refusal)


@pytest.mark.parametrize("retain", [True, False], ids=["raised", "back to normal"])
def test_a_refused_alarm_is_kept_whatever_is_receipted_after_it(context, monkeypatch, retain):
    monkeypatch.setattr("tuyere.sinks.mqtt.RETRY_SECONDS", -1)
    link = SlowLink()
    sink = MqttSink(link, replace(context, book=AlarmBook("gw", print, print)))
    context.outbox.add("alarms", [Message("first", b"1", retain), Message("second", b"2", True)])
    sink.send()
    link.answer("Quota exceeded")
    sink.tick()
    link.answer(*[None] * len(link.sent))
    assert context.outbox.alarms.waiting == 2
    sink.send()
    link.answer(*[None] * len(link.sent))
    assert (context.outbox.alarms.waiting, sink.problem) == (0, None)


def test_home_assistant_hears_again_of_an_all_clear_that_a_lost_connection_took(context):
    link, book = SlowLink(), AlarmBook("gw", print, lambda alarm: sink.hear_alarm(alarm))
    settings = HomeAssistantSettings(type="home-assistant")
    sink = HomeAssistantSink("home", settings, replace(context, link=link, book=book))
    sink.tick()
    book.report("flows", Change("host", "scan", None, True, START))
    book.act(*book.standing, Event.REMOVE, START)
    sink.send()
    link.sent = []
    sink.renew()
    sink.send()
    assert [json.loads(payload)["problem"] for _, payload, _ in link.sent] == ["OFF"]


def test_json_lines_syncs_a_flood_once_and_starts_afresh_after_half_a_line(context, tmp_path, monkeypatch):
    (path := tmp_path / "out.jsonl").write_text('{"id": "cut sh')
    monkeypatch.setattr(os, "fsync", (syncs := []).append)
    deliver(JsonLinesSink("log", JsonLinesSettings(type="jsonl", file=path), context), *map(str, range(500)))
    assert [json.loads(line)["id"] for line in path.read_text().splitlines()[1:]] == [*map(str, range(500))]
    assert len(syncs) == 1


def test_a_json_lines_file_gets_alarms_and_values(gateway, client, tmp_path):
    sink = '[sinks.log]\ntype = "jsonl"\nfile = "out.jsonl"\nvalues = true'
    with gateway(HOT + sink, "--model", saved(echo_model("a"), tmp_path / "echo.tuyere")) as agent:
        agent.wait_for_sources()
        client.publish('plant/"=cmd', {"a": 99})
        wait_for(lambda: client.events("value"))
        agent.stop()
    alarm, value = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert (alarm, value) == (*client.events("alarm"), *client.events("value"))


def test_home_assistant_is_told_of_entities_whose_templates_read_our_topics(
    gateway, broker, client, tmp_path
):
    def state(config, topic="state_topic", template="value_template"):
        latest = dict(client.heard).get(config[topic])
        return latest and jinja2.Template(config[template]).render(value_json=json.loads(latest))

    sink = '[sinks.home]\ntype = "home-assistant"'
    model = saved(echo_model("a"), tmp_path / "echo.tuyere")
    with (
        gateway(HOT + sink, "--model", model) as agent,
        Client(broker.port, "homeassistant/+/+/config") as home,
    ):
        agent.wait_for_sources()
        for n, value in enumerate([1, 2, 99]):
            client.publish("plant/{{ kiln }}", {"time": START + n, "a": value})
        wait_for(lambda: len(home.heard) >= 2)
        configs = {topic.split("/")[1]: json.loads(body) for topic, body in home.heard}
        assert all(topic.split("/")[2].isidentifier() for topic, _ in home.heard)
        wait_for(lambda: (state(configs["binary_sensor"]), state(configs["sensor"])) == ("ON", "99.0"))
        assert state(configs["sensor"], "availability_topic", "availability_template") == "online"
        client.publish("homeassistant/status", "online")
        wait_for(lambda: len(home.heard) >= 4)


def test_home_assistant_sees_a_device_that_has_only_limits_until_it_is_forgotten(tmp_path):
    def problems():
        return [each["problem"] for each in client.events("device")]

    (tmp_path / "gateway.toml").write_text(HOT + '[sinks.home]\ntype = "home-assistant"')
    with (
        Mosquitto(tmp_path, "max_inflight_messages 10") as broker,
        Client(broker.port, "#") as client,
        Agent(tmp_path, tmp_path / "gateway.toml", "--broker", broker.url, "--topic", "plant/+/a") as agent,
    ):
        agent.wait_for_sources()
        for n in range(3):
            client.publish("plant/kiln/a", {"time": START + n, "a": 1})
        wait_for(lambda: "OFF" in problems())
        assert any(topic.startswith("homeassistant/binary_sensor/") for topic, _ in client.heard)
        agent.command("forget", device=agent.api("devices")["devices"][0]["name"])
        wait_for(lambda: problems()[-1] is None)


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="systemd's socket is a Unix one")
def test_systemd_hears_that_we_are_ready_alive_and_stopping(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    (tmp_path / "gateway.toml").write_text(HOT)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(30)
        with Agent(
            tmp_path, "gateway.toml", "--serial", "loop://", env={**os.environ, "NOTIFY_SOCKET": "notify"}
        ) as agent:
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            agent.stop()
            wait_for(lambda: systemd.recv(99) == b"STOPPING=1")


def test_a_terminal_that_nobody_reads_holds_up_nothing(tmp_path, broker, client):
    (tmp_path / "gateway.toml").write_text(HOT)
    words = "run", "gateway.toml", "--broker", broker.url, "--topic", "plant/+", "--http", "off"
    with process(*COMMAND, *words, cwd=tmp_path, stdout=subprocess.PIPE) as agent:
        wait_for(lambda: client.events("status", state="online"))
        for n in range(400):
            client.publish(f"plant/{n:0200}", {"a": 99})
        wait_for(lambda: len(client.events("alarm")) == 400)
        agent.terminate()
        assert agent.wait(30) == 0
