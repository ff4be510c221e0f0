"""An alarm is delivered, or its failure is told: sinks against servers, disks and readers that misbehave."""

import json
import logging
import os
import socket
import ssl
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support import HOST, wait_for
from tuyere.alarms import Alarm, Key, State
from tuyere.backoff import Backoff
from tuyere.sinks.jsonl import JsonLinesSettings, JsonLinesSink
from tuyere.sinks.sink import SinkContext, alarm_message
from tuyere.sinks.terminal import TerminalSink
from tuyere.sinks.webhook import WebhookSettings, WebhookSink
from tuyere.store.database import Database
from tuyere.store.outbox import Outbox

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


def alarm(device, model="limits", name="hot"):
    return Alarm(Key(device, model, name, None), state=State.ACTIVE)


@pytest.fixture
def context(tmp_path, monkeypatch):
    monkeypatch.setattr("tuyere.sinks.webhook.RETRY", Backoff(0, 0))
    database, drops = Database(tmp_path), Counter()
    yield SinkContext("gw", Outbox(database, 10**8, drops), None, None, {}, drops, lambda: None)
    database.close()


def add(sink, *devices):
    sink.context.outbox.add("alarms", [alarm_message(alarm(device)) for device in devices])


def run(sink, until=None):
    """By default, until nothing waits."""
    deadline = time.monotonic() + 20
    while not (until() if until else not sink.context.outbox.alarms.waiting):
        assert time.monotonic() < deadline, sink.problem
        sink.send()
        sink.tick()
        time.sleep(0.001)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        device = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["device"]
        server = self.server
        server.calls.append(device)
        answer = server.answer(device)
        if answer == 200:
            server.taken.append(device)
        if isinstance(answer, int):
            self.wfile.write(OK.replace(b"200", b"%d" % answer))
            return
        self.close_connection = True
        with suppress(OSError):  # these bytes, and then one at a time for as long as the client listens
            self.wfile.write(answer)
            while answer:
                self.wfile.write(b"x")
                time.sleep(0.02)


@pytest.fixture
def hook():
    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.calls, server.taken, server.answer = [], [], lambda device: 200
        server.start = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start
        yield server
        server.shutdown()


def webhook(hook, context, at=f"http://{HOST}", **settings):
    hook.start()
    return WebhookSink(
        "hook", WebhookSettings(type="webhook", url=f"{at}:{hook.server_port}", **settings), context
    )


def test_a_reply_that_trickles_is_a_failure_and_is_tried_again(hook, context, monkeypatch):
    monkeypatch.setattr("tuyere.sinks.posting.DEADLINE", 0.2)
    hook.answer = lambda device: b"HTTP/1.1 200 OK\r\nX-Slow: "
    add(sink := webhook(hook, context), "a", "b")
    run(sink, lambda: sink.problem)
    assert sink.problem == "it gives no answer: it takes too long"
    hook.answer = lambda device: 200
    run(sink)
    assert (list(dict.fromkeys(hook.taken)), sink.problem) == (["a", "b"], None)


def test_a_body_that_trickles_holds_up_nothing(hook, context):
    hook.answer = lambda device: b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"
    add(sink := webhook(hook, context), "a", "b")
    run(sink)
    assert (hook.calls, sink.problem) == (["a", "b"], None)


def test_a_name_lookup_that_hangs_is_a_failure_and_sends_nothing_late(hook, context, monkeypatch):
    def look_up(*arguments):
        if not hung:
            hung.append(threading.current_thread())
            release.wait(20)
        return real(*arguments)

    hung, release, real = [], threading.Event(), socket.getaddrinfo
    monkeypatch.setattr("tuyere.sinks.posting.DEADLINE", 0.2)
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    add(sink := webhook(hook, context), "a", "b")
    run(sink, lambda: sink.problem)
    monkeypatch.setattr("tuyere.sinks.posting.DEADLINE", 20)
    run(sink)
    release.set()
    hung[0].join()
    assert hook.calls[-1] == "b"


@pytest.mark.parametrize("first", [[], ["a"]], ids=["the first ever", "a later one"])
@pytest.mark.parametrize("answer", [400, 403, 500, b""], ids=str)
def test_alarms_that_a_server_always_fails_on_are_named_and_cost_no_other(hook, context, answer, first):
    hook.answer = lambda device: answer if "bad" in device else 200
    add(sink := webhook(hook, context), *first, "bad", "bad too", *"bcdef")
    run(sink)
    assert set(hook.taken) == {*first, *"bcdef"}
    assert [loss.partition(" (active")[0] for loss in sink.losses] == ["hot of bad", "hot of bad too"]
    assert str(answer or "no answer") in sink.losses[0]


@pytest.mark.parametrize(
    ("status", "requests"), [*((500, count) for count in range(4, 14)), (500, 60), (503, 14), (429, 14)]
)
def test_an_outage_loses_nothing_and_keeps_order_whenever_it_ends(hook, context, status, requests):
    hook.answer = lambda device: status if 1 < len(hook.calls) <= 1 + requests else 200
    add(sink := webhook(hook, context), *"abcd")
    run(sink)
    assert hook.taken in ([*"abcd"], [*"aabcd"])
    assert not sink.losses and not sink.problem


def test_the_changes_of_one_alarm_never_overtake_each_other(hook, context):
    hook.answer = lambda device: 500
    add(sink := webhook(hook, context), "a")
    context.outbox.add("alarms", [alarm_message(alarm("a"))._replace(payload=b'{"id":"2","device":"then"}')])
    run(sink, lambda: len(hook.calls) > 25)
    assert set(hook.calls) == {"a"} and not sink.losses


def test_the_loss_of_alarm_lost_is_no_further_loss(hook, context):
    hook.answer = lambda device: 400
    sink = webhook(hook, context)
    context.outbox.add("alarms", [alarm_message(alarm("hook", "gateway", "alarm-lost"))])
    run(sink)
    assert sink.problem and not sink.losses


def lax_certificates(folder):
    """An authority without key usage or key identifiers, as a plain `openssl req -x509` makes it."""

    def certificate(name, key, extension):
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, "authority"))
        start = datetime.now(UTC) - timedelta(1)
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, start, start + timedelta(2))
        signed = builder.add_extension(extension, False).sign(authority, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM)

    authority, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    (folder / "ca.pem").write_bytes(certificate("authority", authority, x509.BasicConstraints(True, None)))
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "server.pem").write_bytes(certificate("hook", key, names) + key.private_bytes(*form))
    return folder / "ca.pem", folder / "server.pem"


@pytest.mark.parametrize("host", ["localhost", HOST])
def test_a_private_authority_need_not_be_strict_but_the_name_must_fit(
    hook, context, tmp_path, monkeypatch, host
):
    def as_in_python_3_13(**settings):
        tls = real(**settings)
        tls.verify_flags |= ssl.VERIFY_X509_STRICT
        return tls

    real = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    ca, own = lax_certificates(tmp_path)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(own)
    hook.socket = tls.wrap_socket(hook.socket, server_side=True)
    add(sink := webhook(hook, context, f"https://{host}", ca=ca), "a")
    run(sink, lambda: sink.problem or hook.taken)
    assert hook.taken if host == "localhost" else "mismatch" in sink.problem


def test_a_file_on_a_disk_that_hangs_holds_up_nothing_and_loses_nothing(context, tmp_path, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: release.wait(5))
    monkeypatch.setattr("tuyere.sinks.jsonl.DEADLINE", 0.05)
    sink = JsonLinesSink("log", JsonLinesSettings(type="jsonl", file=tmp_path / "out"), context)
    add(sink, "a")
    run(sink, lambda: sink.problem)
    add(sink, "b")
    release.set()
    run(sink)
    assert [json.loads(line)["device"] for line in (tmp_path / "out").read_text().splitlines()] == ["a", "b"]
    assert sink.problem is None


@pytest.fixture
def terminal(context, monkeypatch):
    """Its output and its log go to one pipe."""
    monkeypatch.setattr("tuyere.sinks.terminal.DEADLINE", 0.05)
    monkeypatch.setattr("tuyere.sinks.terminal.MAX_WAITING", 1000)
    read, write = os.pipe()
    with os.fdopen(read, "rb", buffering=0) as reader, os.fdopen(write, "w") as pipe:

        def start():
            monkeypatch.setattr(sys, "stdout", pipe)
            monkeypatch.setattr(sys, "stderr", pipe)
            monkeypatch.setattr(logging.getLogger(), "handlers", [logging.StreamHandler()])
            sink.start()
            return sink, reader

        sink = TerminalSink(context)
        yield start
        sink.stop()


def test_a_terminal_whose_reader_has_stopped_says_so_and_holds_up_no_log(terminal):
    sink, reader = terminal()
    sink.hear_alarm(alarm("x" * 200_000))
    run(sink, lambda: sink.problem)
    logging.warning("a line that would wait for the reader")
    for each in alarm("kiln"), alarm("gw", "gateway", "alarm-lost"):
        sink.hear_alarm(each)
        sink.send()
    (loss,) = sink.context.outbox.losses
    assert loss.startswith("hot of kiln")
    heard = b""
    while len(heard) < 200_050 or b"would wait" not in heard:
        heard += reader.read(2**16)
    wait_for(lambda: sink.tick() or not sink.problem)
