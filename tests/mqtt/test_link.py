import socket
from collections import Counter
from itertools import count, product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from support import HOST, wait_for
from support.broker import Client, Mosquitto
from tuyere.backoff import Backoff
from tuyere.mqtt import topics
from tuyere.mqtt.link import Link
from tuyere.mqtt.outbound import Limits, Outbound
from tuyere.mqtt.quarantine import Quarantine
from tuyere.mqtt.settings import BrokerSettings
from tuyere.sources.intake import Intake


@pytest.mark.parametrize(
    ("refusal", "tried"), [(b"\x20\x02\x00\x01", [5, 4]), (b"", [5, 4, 5, 4])], ids=["says so", "hangs up"]
)
def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1(refusal, tried, caplog):
    with socket.create_server((HOST, 0)) as server:
        server.settimeout(0.01)
        link = Link(
            BrokerSettings(url=f"mqtt://{HOST}:{server.getsockname()[1]}"), "gw", Counter(), lambda: None
        )
        levels, connections = [], []

        def serve():
            link.read()
            try:
                connection, _ = server.accept()
            except TimeoutError:
                return link.online
            levels.append(connection.recv(1000).partition(b"MQTT")[2][0])
            connection.sendall(refusal if levels[-1] == 5 else b"\x20\x02\x00\x00")
            connection.close() if levels[-1] == 5 else connections.append(connection)
            return False

        wait_for(serve)
        link.close()
        for connection in connections:
            connection.close()
    assert levels == tried
    assert "cannot reach" not in caplog.text


class Linked:
    """A link, turned as the agent turns it."""

    def __init__(self, port, *filters, kept=None):
        self.heard, self.receipts, self.kept = [], [], [kept]
        self.drops = Counter()
        self.intake = Intake({}, BrokerSettings(url=f"mqtt://{HOST}:{port}"), self.drops, "gw")
        self.link = self.intake.link
        self.link.will = "tuyere/gw/status", b"offline"
        self.link.recall(kept, self.kept.append)
        for each in filters:
            self.link.subscribe(each, self._hear)

    def _hear(self, delivery):
        self.heard += delivery.payloads

    def turn(self):
        list(self.intake.take())
        self.intake.acknowledge()

    def until(self, condition):
        return wait_for(lambda: self.turn() or condition(), 20)

    def __enter__(self):
        self.intake.__enter__()
        self.until(lambda: self.link.online)
        return self

    def __exit__(self, *_):
        self.intake.close()


@pytest.mark.parametrize("limit", ["max_qos 0", "retain_available false", "max_inflight_messages 1"])
def test_the_limits_that_a_broker_states_are_kept(tmp_path, limit):
    with Mosquitto(tmp_path, limit) as broker, Linked(broker.port, "out") as linked:
        for n in range(5):
            linked.link.publish("out", b"%d" % n, True, linked.receipts.append)
        linked.until(lambda: len(linked.heard) == len(linked.receipts) == 5)
        assert (linked.receipts, linked.link.connections) == ([None] * 5, 1)


@pytest.mark.parametrize("limit", ["max_packet_size 500", "message_size_limit 500"])
def test_a_message_too_large_for_the_broker_costs_only_itself(tmp_path, limit):
    with Mosquitto(tmp_path, limit) as broker, Linked(broker.port, "out") as linked:
        for payload in (b"first", bytes(600), b"last"):
            linked.link.publish("out", payload, False, linked.receipts.append)
        linked.until(lambda: len(linked.receipts) == 3 and len(linked.heard) == 2)
        assert (linked.receipts, linked.link.connections) == ([None, "Packet too large", None], 1)


def test_receipts_are_given_in_order_whatever_order_the_broker_answers_in():
    outbound, receipts = Outbound(True, Limits(), count(1).__next__, Quarantine()), []
    outbound.queue += [(topic, b"", 1, False, receipts.append) for topic in "abc"]
    outbound.packets()
    outbound.settle([b"\0\3", b"\0\2\x10"])
    assert receipts == []
    outbound.settle([b"\0\1\x87\0"])
    assert receipts == ["Not authorized", None, None]


def test_a_link_that_closes_before_its_goodbye_has_left_is_announced_by_its_will(tmp_path):
    with Mosquitto(tmp_path, "max_inflight_messages 1") as broker, Client(broker.port) as client:
        with Linked(broker.port) as linked:
            linked.link.publish("out", b"in the way")
            linked.link.publish("tuyere/gw/status", b"goodbye")
        wait_for(lambda: ("tuyere/gw/status", b"offline") in client.heard, 20)


def test_overlapping_filters_bring_a_message_once(broker, client):
    with Linked(broker.port, "plant/+/state", "plant/#", "plant/kiln/state") as linked:
        client.publish("plant/kiln/state", b"reading")
        client.publish("plant", b"end")
        linked.until(lambda: b"end" in linked.heard)
    assert linked.heard == [b"reading", b"end"]


def test_a_filter_that_left_the_settings_leaves_the_session(broker, client):
    with Linked(broker.port, "$share/all/plant/+", "other") as before:
        pass
    with Linked(broker.port, "other", kept=before.kept[-1]) as after:
        client.publish("plant/kiln", b"another agent's")
        client.publish("other", b"ours")
        after.until(lambda: after.heard)
    assert after.drops == {}


def test_two_agents_of_one_name_slow_down_and_are_told_why(broker, caplog, monkeypatch):
    monkeypatch.setattr("tuyere.mqtt.link.RETRY", Backoff(0.02, 5))
    with Linked(broker.port) as one, Linked(broker.port) as other:
        one.until(lambda: other.turn() or "same name" in caplog.text)


filters = st.builds(
    lambda levels, last: "/".join([*levels, last]),
    st.lists(st.sampled_from(["a", "+", "", "$s", "."]), max_size=3),
    st.sampled_from(["a", "+", "#", "."]),
)
TOPICS = ["/".join(levels) for n in range(1, 5) for levels in product(["a", "b", "", "$s"], repeat=n)]


@given(filters, filters)
def test_filters_match_and_cover_as_paho_has_it(wide, narrow):
    matched = [{topic for topic in TOPICS if topic_matches_sub(each, topic)} for each in (wide, narrow)]
    assert set(filter(topics.pattern_of([wide]).fullmatch, TOPICS)) == matched[0]
    assert not topics.covers(wide, narrow) or matched[0] >= matched[1]
