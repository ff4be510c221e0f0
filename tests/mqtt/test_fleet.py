"""The fleet on a broker that, like AWS IoT, gives retained messages only to their exact topics."""

import pytest

from support.proxy import PUBLISH, SUBSCRIBE, Proxy
from tuyere_deploy.keys import VARIABLE

STATUS = {"state": "online", "alarms": {"active": 2}}
PUMP = {
    "task": "anomaly",
    "state": "running",
    "reason": "",
    "sequence": 1,
    "shadow": None,
    "difference": None,
}
REPORT = {"models": {"pump": {**PUMP, "running": "b" * 64, "previous": "a" * 64}}, "refusals": []}


@pytest.fixture
def cloud(broker, client, monkeypatch):
    """With one gateway, `mill`, whose status comes again once somebody has listened in vain."""
    monkeypatch.setattr("tuyere_deploy.fleet.QUIET", 0.1)
    monkeypatch.setattr("tuyere_deploy.fleet.ROLL_CALL", 0.5)
    asked = []

    def up(packet, connection):
        if packet.kind == SUBSCRIBE:
            asked.append(packet.body)
            if b"$probe" in packet.body and proxy.speaks:
                client.publish("tuyere/mill/status", STATUS, retain=True)

    def down(packet, connection):
        return (
            packet.kind == PUBLISH
            and packet.head & 1
            and not any(packet.topic.encode() in it for it in asked)
        )

    client.publish("tuyere/mill/updates", REPORT, retain=True)
    client.publish("tuyere/mill/status", STATUS, retain=True).wait_for_publish()
    with Proxy(broker, up, down) as proxy:
        proxy.speaks = True
        yield proxy


def test_gateways_that_are_online_are_found_with_their_models_and_alarms(tuyere, cloud):
    done = tuyere("fleet", "--broker", cloud.url)
    assert done.out.splitlines()[1].split() == ["mill", "online", "2", "pump", "b" * 12, "running"]
    assert "only gateways that are online or named" in done.err


def test_a_gateway_that_is_named_is_found_at_once_and_may_miss_its_order(
    tuyere, cloud, client, tmp_path, monkeypatch
):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "key.pem"))
    cloud.speaks = False
    client.publish("tuyere/mill/status", {"state": "offline"}, retain=True).wait_for_publish()
    done = tuyere("rollback", "--to", "mill", "--broker", cloud.url)
    assert "else send it again" in done.out and "Listening" not in done.err


def test_an_ordinary_broker_with_no_gateway_is_believed(tuyere, broker):
    assert tuyere("fleet", "--broker", broker.url).err == "No gateway has been on this broker\n"
