"""Getting in, and what the broker has kept for us."""

import json
import ssl
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import HOST, program
from support.broker import Mosquitto
from support.decoding import NOW, SAMPLES, Decoding
from support.proxy import CONNACK, CONNECT, HangUp, Proxy, answer


def reconnect(gw, proxy):
    connections = gw.link.connections
    proxy.cut()
    gw.until(lambda: gw.link.connections > connections)


@pytest.mark.parametrize("closed", [1, 2, 3, 5])
def test_connections_closed_before_their_connack_cost_neither_mqtt_5_nor_the_will(
    rig, broker, client, closed
):
    def restarting(packet, connection):
        if connection in proxy.clients[:closed]:
            raise HangUp

    with Proxy(broker, restarting) as proxy, rig(proxy) as gw:
        assert gw.online().link.version_5
        proxy.cut()
        gw.until(lambda: client.events("status", state="offline"))


@pytest.mark.parametrize("connack", [b"\0\x87\0", None], ids=["refuses", "hangs up"])
def test_a_broker_that_will_not_have_our_will_is_used_without_it(rig, broker, client, connack):
    def up(packet, connection):
        if packet.kind == CONNECT and packet.body[7] & 4:
            if connack:
                answer(connection, CONNACK, connack)
            raise HangUp

    with Proxy(broker, up) as proxy, rig(proxy) as gw:
        gw.trip("kiln")
        gw.until(lambda: client.events("alarm"))
        assert gw.link.version_5
        assert gw.link.notices == ["the broker refuses our will, so nobody is told if we die"]


def test_a_shorter_session_than_we_asked_for_is_said_once(rig, broker, caplog):
    def an_hour(packet, client):
        return packet.kind == CONNACK and answer(client, CONNACK, packet.body[:2] + b"\5\x11\0\0\x0e\x10")

    with Proxy(broker, down=an_hour) as proxy, rig(proxy) as gw:
        reconnect(gw.online(), proxy)
        assert caplog.text.count("keeps readings for only 60 min") == len(gw.link.notices) == 1


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_a_lost_session_is_a_loss_but_a_first_or_kept_one_is_not(rig, broker, protocol):
    with Proxy(broker) as proxy, rig(proxy, protocol=protocol) as gw:
        reconnect(gw.online(), proxy)
        assert not gw.link.losses
        broker.stop()
        broker.start()
        gw.until(lambda: gw.link.losses)
        assert [it.restarted for it in gw.deliveries] == [True, False, True]


@pytest.mark.parametrize(("topic", "losses"), [("plant/+", 1), (None, 0)])
def test_a_session_that_expired_while_we_were_stopped_is_a_loss_if_it_held_readings(
    rig, broker, topic, losses
):
    with rig(broker, topic=topic) as gw:
        gw.link.recall(b"plant/+\0tuyere/gw/command", lambda held: None)
        assert len(gw.online().link.losses) == losses


def test_sparkplug_aliases_outlast_a_reconnection(rig, broker, client):
    payloads = json.loads((SAMPLES / "sparkplug.json").read_text())
    host = Decoding(["temp"], "spBv1.0/#")

    def send(topic, name):
        client.publish(f"spBv1.0/melt/{topic}", bytes.fromhex(payloads[name]))
        gw.until(lambda: gw.deliveries and gw.deliveries[-1].payloads)
        rows = [row for it in gw.deliveries for row in host.rows(host.decoder.decode(it, NOW))]
        gw.deliveries.clear()
        return [values for _, _, values in rows]

    with Proxy(broker) as proxy, rig(proxy, topic="spBv1.0/#") as gw:
        gw.online()
        send("NBIRTH/edge", "node birth")
        send("DBIRTH/edge/furnace", "device birth")
        reconnect(gw, proxy)
        assert send("DDATA/edge/furnace", "temp and tilt 2")[-1:] == [{"temp": 1540}]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """As mosquitto-tls(7) makes them: the authority has no key usage, and the server no extension at all."""
    folder = tmp_path_factory.mktemp("tls")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for words in (
        f"req -new -x509 -extensions v3_ca {key} -keyout ca.key -out ca.crt -subj /CN=plant",
        f"req -new -x509 -extensions v3_ca {key} -keyout other.key -out other.crt -subj /CN=plant",
        f"req -new {key} -keyout server.key -out server.csr -subj /CN=localhost",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        subprocess.run([program("openssl"), *words.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize(
    ("host", "ca", "trusted"), [("localhost", "ca", True), (HOST, "ca", False), ("localhost", "other", False)]
)
def test_mosquittos_own_certificates_serve_where_python_is_strict_and_are_still_verified(
    rig, tmp_path, certificates, monkeypatch, host, ca, trusted
):
    def as_in_python_3_13(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    files = f"certfile {certificates}/server.crt", f"keyfile {certificates}/server.key"
    with Mosquitto(tmp_path, *files) as broker:
        server = SimpleNamespace(url=f"mqtts://{host}:{broker.port}")
        with rig(server, ca=Path(certificates, f"{ca}.crt")) as gw:
            gw.until(lambda: gw.link.online or gw.link.problem)
            assert gw.link.online if trusted else "verify failed" in gw.link.problem
