"""Against a real asyncua server on loopback."""

import asyncio
import re
import shutil
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest
from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.crypto.validator import CertificateValidator, CertificateValidatorOptions
from asyncua.server.uaprocessor import UaProcessor
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from support import HOST, free_port, wait_for
from support.agent import Agent
from support.decoding import Decoding
from support.opcua import add_node, variant_of
from tuyere.agent.settings.loader import check_settings
from tuyere.block import BAD, code_of
from tuyere.errors import TuyereError
from tuyere.formats import Context, MessageReader
from tuyere.formats.topics import NO_TOPIC
from tuyere.sources.intake import Intake
from tuyere.sources.opcua.subscription import Subscription

pytestmark = pytest.mark.slow

SPACE = "urn:example:plant"
START = {"Temp": 20.5, "Mode": "auto", "Bands": [1.0, 2.0], "Motor.On": True}
NODES = {"temp": f"nsu={SPACE};s=Temp", "mode": "ns=2;s=Mode", "bands": "ns=2;s=Bands"}


class Logins:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if (username, password) in [(None, None), ("ops", "s3cret")] else None


class Plant:
    def __init__(self, folder):
        self.url, self.folder = f"opc.tcp://{HOST}:{free_port()}", folder
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.call(self._build())

    def call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(120)

    async def _build(self):
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
        for name in ("server", "client"):
            files = self.folder / f"{name}.pem", self.folder / f"{name}.der"
            await setup_self_signed_certificate(*files, f"urn:example:{name}", "localhost", uses, {})
        self.server = server = Server(user_manager=Logins())
        await server.init()
        server.set_endpoint(self.url)
        await server.load_certificate(self.folder / "server.der")
        await server.load_private_key(self.folder / "server.pem")
        space = await server.register_namespace(SPACE)
        pump = await add_node(server.nodes.objects, "object", ua.NodeId("Pump", space))
        motor = await add_node(pump, "folder", ua.NodeId("Motor", space))
        await add_node(pump, "property", ua.NodeId("Serial", space), 1234)
        for name, value in START.items():
            parent = motor if "." in name else pump
            await add_node(parent, "variable", ua.NodeId(name, space), value)
        await server.start()

    def add(self, name, value, parent=None):
        under = self.server.get_node(ua.NodeId(parent, 2)) if parent else self.server.nodes.objects
        self.call(add_node(under, "variable", ua.NodeId(name, 2), value))

    def set(self, name, value, status=ua.StatusCodes.Good, at=None):
        data = ua.DataValue(variant_of(value), ua.StatusCode(status), SourceTimestamp=at or datetime.now(UTC))
        self.call(self.server.write_attribute_value(ua.NodeId(name, 2), data))

    @contextmanager
    def unplugged(self):
        self.call(self.server.bserver.stop())
        yield
        self.call(self.server.bserver.start())

    def settings(self, **table):
        source = {
            "type": "opcua",
            "url": self.url,
            "every": "50ms",
            "security": "none",
            "nodes": NODES,
            **table,
        }
        return check_settings(
            {"sources": {"plc": source}, "models": {"m": {"file": "m"}}}, self.folder
        ).sources

    def secure(self, **table):
        files = {"certificate": "client.der", "key": "client.pem", "server_certificate": "server.der"}
        return self.settings(**{"security": "Basic256Sha256", **files, **table})


class Listener(Decoding):
    def __init__(self, intake, names):
        super().__init__(names, text=["mode"])
        self.intake, self.heard = intake, []

    def until(self, **values):
        def reached():
            for _, delivery in self.intake.take():
                self.heard += self.rows(self.decoder.decode(delivery, time.time()))
            return self.heard and values.items() <= self.heard[-1][2].items() and self.heard[-1]

        return wait_for(reached, 30)

    def fault(self, start):
        return wait_for(lambda: any(line.startswith(start) for line in self.intake.inlets["plc"].faults), 30)

    def problem(self):
        return wait_for(lambda: self.intake.problem("plc"), 30)


@contextmanager
def listening(sources, names=("temp", "mode", "bands/0", "bands/1")):
    with Intake(sources, None, Counter()) as intake:
        yield Listener(intake, names)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    plant = Plant(tmp_path_factory.mktemp("opcua"))
    yield plant
    plant.call(plant.server.stop())


@pytest.fixture
def plant(running):
    for name, value in START.items():
        running.set(name, value, at=datetime(2020, 1, 1, tzinfo=UTC))
    return running


def test_values_arrive_stand_and_change(plant):
    with listening(plant.settings()) as listener:
        whole = {"temp": 20.5, "mode": code_of("auto"), "bands/0": 1, "bands/1": 2}
        _, first, _ = listener.until(**whole)
        assert first == pytest.approx(time.time(), abs=30)  # not 2020, when it last changed
        plant.set("Temp", 21.5, at=datetime.fromtimestamp(first + 0.25, UTC))
        assert listener.until(temp=21.5)[1:] == (
            pytest.approx(first + 0.25, abs=1e-3),
            whole | {"temp": 21.5},
        )
        assert listener.tick(time.time() + 3600)[0][2] == whole | {"temp": 21.5}


@pytest.mark.parametrize("status", ["BadSensorFailure", "UncertainLastUsableValue"])
def test_a_value_that_is_not_good_is_bad_until_it_is_good_again(plant, status):
    with listening(plant.settings()) as listener:
        listener.until(temp=20.5)
        plant.set("Temp", 0.0, getattr(ua.StatusCodes, status))
        plant.set("Bands", [0.0, 0.0], getattr(ua.StatusCodes, status))
        listener.until(temp=BAD, **{"bands/1": BAD})
        plant.set("Temp", 22.0)
        listener.until(temp=22)


def test_a_folder_is_a_device(plant):
    sources = plant.settings(nodes={}, folders={"pump": "ns=2;s=Pump"})
    with listening(sources, ["Temp", "Motor/On", "Serial"]) as listener:
        device, _, values = listener.until(Temp=20.5, **{"Motor/On": 1})
    assert (device, len(values)) == ("pump", 2)


def test_a_wrong_node_is_named_and_stops_no_other(plant, caplog):
    with listening(plant.settings(nodes={**NODES, "flow": "ns=2;s=Flwo"})) as listener:
        listener.until(temp=20.5)
        wait_for(lambda: "flow (ns=2;s=Flwo): BadNodeIdUnknown" in caplog.text)
    with listening(plant.settings(nodes={"temp": "nsu=urn:other;s=Temp"})) as listener:
        assert SPACE in listener.problem()


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({}, ["plc"]),
        ({"device": "kiln", "folders": {"pump": "ns=2;s=Pump"}}, ["kiln", "pump"]),
        ({"nodes": {}, "folders": {"pump": "ns=2;s=Pump"}}, ["pump"]),
        ({"gather": "site", "folders": {"pump": "ns=2;s=Pump"}}, ["site"]),
    ],
)
def test_the_devices_that_the_settings_promise_are_those_that_are_heard(plant, table, expected):
    sources = plant.settings(**table)
    assert sources["plc"].expected_devices("plc") == expected
    heard = set()
    with Intake(sources, None, Counter()) as intake:
        reader = MessageReader(sources["plc"], [], Context("plc"))

        def all_heard():
            for _, delivery in intake.take():
                heard.update(row[0] for row in reader.finish(delivery.records, NO_TOPIC, time.time()))
            return heard == set(expected)

        wait_for(all_heard, 30)


def test_each_device_that_gives_no_reading_shows_why_however_many_faults_another_has(plant, monkeypatch):
    monkeypatch.setattr("tuyere.sources.opcua.subscription.GRACE", 1.0)
    monkeypatch.setattr("tuyere.sources.opcua.subscription.KEEP_ALIVE", 0.1)
    for name in ("Broken", "Blank", "Slow"):
        plant.add(name, 0.0)
        plant.add(f"{name}.Level", 1.0, name)
    plant.set("Broken.Level", 0.0, ua.StatusCodes.BadSensorFailure)
    plant.set("Blank.Level", float("nan"))
    publish = Subscription._published

    def without_the_slow_one(self, result):
        for notification in result.NotificationMessage.NotificationData:
            items = notification.MonitoredItems
            items[:] = [it for it in items if self._signals[it.ClientHandle - 1].device != "slow"]
        publish(self, result)

    monkeypatch.setattr(Subscription, "_published", without_the_slow_one)
    folders = {name.lower(): f"ns=2;s={name}" for name in ("Broken", "Blank", "Slow", "Gone")}
    nodes = {f"wrong{n}": f"ns=2;i={9000 + n}" for n in range(30)}
    with listening(plant.settings(nodes=nodes, folders=folders)) as listener:
        listener.fault("broken: Level (ns=2;s=Broken.Level): BadSensorFailure")
        listener.fault("blank: Level (ns=2;s=Blank.Level): its value is empty")
        listener.fault("slow: Level (ns=2;s=Slow.Level): the server has sent no value")
        listener.fault("gone: the folder ns=2;s=Gone is missing")
        plant.set("Broken.Level", 2.0)
        wait_for(lambda: "broken" not in str(listener.intake.inlets["plc"].faults))


def test_text_that_is_not_utf8_is_read_as_latin1_and_can_always_be_shown(plant):
    oil = "Öl".encode("latin-1").decode(errors="surrogateescape")  # asyncua sends these bytes as they are
    plant.add("Press", 0.0)
    plant.add(f"Press.{oil}", 7.0, "Press")
    plant.add(f"Press.{oil}\x1b[2J", ua.Range(1.0, 2.0), "Press")
    plant.add("Press.mode", oil, "Press")
    plant.call(plant.server.register_namespace(f"urn:{oil}"))
    with listening(plant.settings(nodes={}, folders={"press": "ns=2;s=Press"}), ["Öl", "mode"]) as listener:
        listener.until(Öl=7, mode=code_of("Öl"))
        listener.fault("press: Öl\\x1b[2J (")
        msgspec.json.encode(listener.intake.inlets["plc"].faults)
    with listening(plant.settings(nodes={"temp": "nsu=urn:other;s=Temp"})) as listener:
        assert "urn:Öl" in listener.problem()


def test_a_variable_that_appears_later_is_read_then(plant, monkeypatch):
    monkeypatch.setattr("tuyere.sources.opcua.subscription.RETRY", 0.1)
    with listening(plant.settings(nodes={**NODES, "late": "ns=2;s=Late"}), ["temp", "late"]) as listener:
        inlet = listener.intake.inlets["plc"]
        assert wait_for(lambda: inlet.faults) == ["plc: late (ns=2;s=Late): BadNodeIdUnknown"]
        plant.add("Late", 7.0)
        listener.until(late=7, temp=20.5)
        wait_for(lambda: not inlet.faults)


def test_a_structure_is_read_through_its_members_or_else_named(plant):
    plant.add("Span", ua.Range(1.0, 2.0))
    plant.add("Span.Low", 1.0, "Span")
    plant.add("Closed", ua.Range(3.0, 4.0))
    plant.add("Grid", [[1.0, 2.0], [3.0, 4.0]])
    plant.add("Tapped", datetime.fromtimestamp(1e9, UTC))
    plant.add("Never", datetime(1601, 1, 1, tzinfo=UTC))
    nodes = {name.lower(): f"ns=2;s={name}" for name in ("Span", "Closed", "Grid", "Tapped", "Never")}
    wanted = {"span/Low": 1, "closed": BAD, "grid/1/0": 3, "tapped": 1e9, "never": BAD}
    with listening(plant.settings(nodes=nodes), wanted) as listener:
        listener.until(**wanted)
        listener.fault("plc: closed (ns=2;s=Closed): it is neither numbers nor text")


def test_a_server_that_takes_few_operations_at_once_is_asked_in_parts(plant, monkeypatch):
    service = plant.server.iserver.subscription_service
    create = service.create_monitored_items

    async def two_at_most(request, *more):
        if len(request.ItemsToCreate) > 2:
            raise ServiceError(ua.StatusCodes.BadTooManyOperations)
        return await create(request, *more)

    monkeypatch.setattr(service, "create_monitored_items", two_at_most)
    with listening(plant.settings()) as listener:
        listener.until(temp=20.5, **{"bands/1": 2})


def test_a_lost_publication_is_noticed_though_nothing_changes_after_it(plant, monkeypatch):
    monkeypatch.setattr("tuyere.sources.opcua.subscription.KEEP_ALIVE", 0.1)
    with listening(plant.settings()) as listener:
        listener.until(temp=20.5)
        for subscription in plant.server.iserver.subscription_service.subscriptions.values():
            subscription._notification_seq += 1
        wait_for(lambda: listener.intake.inlets["plc"].connections > 1, 10)


def test_it_reconnects_and_learns_what_changed_meanwhile(plant):
    with listening(plant.settings()) as listener:
        listener.until(temp=20.5)
        with plant.unplugged():
            assert plant.url in listener.problem()
            plant.set("Temp", 30.0)
        listener.until(temp=30, mode=code_of("auto"))
        wait_for(lambda: not listener.intake.problem("plc"))


def test_a_subscription_that_falls_silent_is_not_taken_for_steady_values(plant, monkeypatch):
    monkeypatch.setattr("tuyere.sources.opcua.subscription.GRACE", 1.0)
    monkeypatch.setattr("tuyere.sources.opcua.subscription.KEEP_ALIVE", 0.1)
    with listening(plant.settings()) as listener:
        listener.until(temp=20.5)
        subscriptions = plant.server.iserver.subscription_service.subscriptions
        while subscriptions:
            plant.call(subscriptions.popitem()[1].stop())
        assert "stopped publishing" in listener.problem()
        plant.set("Temp", 31.0)
        listener.until(temp=31)


@pytest.mark.parametrize("security", ["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"])
def test_an_encrypted_session_with_a_login(plant, security, monkeypatch):
    monkeypatch.setenv("PLC_PASSWORD", "s3cret")
    with listening(
        plant.secure(security=security, username="ops", password={"env": "PLC_PASSWORD"})
    ) as listener:
        listener.until(temp=20.5)


def slow_handshake(monkeypatch, seconds):
    """The server takes this long over the three messages that follow the hello."""
    process = UaProcessor.process

    async def slowly(self, header, body):
        self.messages = getattr(self, "messages", 0) + 1
        await asyncio.sleep(seconds if 2 <= self.messages <= 4 else 0)
        return await process(self, header, body)

    monkeypatch.setattr(UaProcessor, "process", slowly)


def test_a_handshake_may_take_far_longer_than_any_other_request(plant, monkeypatch):
    monkeypatch.setattr("tuyere.sources.opcua.connection.TIMEOUT", 1.0)
    slow_handshake(monkeypatch, 1.3)
    with listening(plant.secure()) as listener:
        listener.until(temp=20.5)


def test_a_server_that_is_slow_or_silent_is_not_said_to_distrust_us(plant, monkeypatch):
    monkeypatch.setattr("tuyere.sources.opcua.connection.HANDSHAKE_TIMEOUT", 0.2)
    slow_handshake(monkeypatch, 1)
    with listening(plant.secure()) as listener:
        assert "handshake took over 0.2 s" in listener.problem()
    monkeypatch.setattr("tuyere.sources.opcua.connection.TIMEOUT", 0.2)
    with socket.create_server((HOST, 0)) as mute:
        url = f"opc.tcp://{HOST}:{mute.getsockname()[1]}"
        with listening(plant.secure(url=url)) as listener:
            assert listener.problem() == f"{url}: no answer"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_the_manuals_certificate_is_what_a_strict_server_asks_for(plant, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/opcua.md").read_text("utf-8")
    subprocess.run(["sh", "-c", re.search(r"openssl req[^`]+", page)[0]], cwd=plant.folder, check=True)
    made = x509.load_pem_x509_certificate((plant.folder / "tuyere.pem").read_bytes())
    extension = made.extensions.get_extension_for_class
    assert not extension(x509.BasicConstraints).value.ca
    assert extension(x509.KeyUsage).value.key_cert_sign
    assert extension(x509.AuthorityKeyIdentifier).value.key_identifier
    assert made.subject.get_attributes_for_oid(NameOID.ORGANIZATION_NAME)
    strict = CertificateValidatorOptions.EXT_VALIDATION | CertificateValidatorOptions.PEER_CLIENT
    monkeypatch.setattr(plant.server.iserver, "certificate_validator", CertificateValidator(strict))
    with listening(plant.secure(certificate="tuyere.pem", key="tuyere.key")) as listener:
        listener.until(temp=20.5)


def test_a_wrong_password_or_server_is_refused_with_advice(plant, monkeypatch):
    monkeypatch.setenv("PLC_PASSWORD", "wr0ng")
    with listening(plant.secure(username="ops", password={"env": "PLC_PASSWORD"})) as listener:
        assert "check username and password" in listener.problem()
        assert "wr0ng" not in listener.problem()
    monkeypatch.setattr(
        "tuyere.sources.opcua.connection.HANDSHAKE_TIMEOUT", 1.0
    )  # this server just falls silent
    with listening(plant.secure(server_certificate="client.der")) as listener:
        assert "server_certificate" in listener.problem()
        assert not listener.intake.inlets["plc"].connections


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"security": "Basic256Sha256"}, "give certificate"),
        ({"username": "ops", "password": {"env": "X"}}, "password is not safe"),
        ({"url": "opc.tcp://ops:s3cret@plc:4840"}, "keep the login out"),
        ({"url": "http://plc"}, "opc.tcp"),
        ({"nodes": {"temp": "Temp"}}, "not a node id"),
        ({"nodes": {}}, "nodes or folders"),
    ],
)
def test_wrong_settings_are_refused(plant, table, message):
    with pytest.raises(TuyereError, match=message):
        plant.settings(**table)


@pytest.mark.parametrize(
    ("table", "message"),
    [({"key": "server.pem"}, "not the key of"), ({"certificate": "client.pem"}, "not an RSA")],
)
def test_wrong_files_stop_the_start(plant, table, message):
    with pytest.raises(TuyereError, match=message), listening(plant.secure(**table)):
        pass


def test_the_agent_alarms_on_a_value_that_stands_above_its_limit(plant, tmp_path):
    settings = tmp_path / "gateway.toml"
    settings.write_text(
        f'[sources.plc]\ntype = "opcua"\nurl = "{plant.url}"\nsecurity = "none"\nevery = "100ms"\n'
        'nodes = { temp = "ns=2;s=Temp" }\n[alarms.hot]\nsignal = "temp"\nabove = 50\non_delay = 2\n'
    )
    with Agent(tmp_path, settings) as agent:
        agent.wait_for_rows(1)
        plant.set("Temp", 60.0)
        wait_for(lambda: "hot" in agent.get("/api/overview") and "60" in agent.output.partition("hot")[2], 30)
