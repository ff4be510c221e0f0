"""An alarm reaches the broker, or the sink says that it has not."""

import random
import signal
import threading
from contextlib import suppress
from itertools import count

import pytest

from support.broker import Client, Mosquitto
from support.models import START
from support.proxy import CONNECT, PUBACK, PUBLISH, SUBACK, SUBSCRIBE, HangUp, Proxy, answer, hanging_up_on
from tuyere.alarms import Event
from tuyere.backoff import Backoff
from tuyere.engine import Change
from tuyere.store.outbox import Message

LONG = "x" * 250


def alarmed(client):
    """The devices whose alarms came whole."""
    return {it["device"] for it in client.events("alarm") if "message" in it}


def in_brief(client):
    return [it["device"] for it in client.events("alarm") if "message" not in it]


@pytest.fixture
def guarded(tmp_path):
    """Makes a Mosquitto with these rules, which `allow` replaces."""

    def make(*rules):
        def allow(*rules):
            (tmp_path / "rules").write_text("".join(f"topic {it}\n" for it in ("readwrite plant/#", *rules)))
            if hasattr(broker, "process"):
                broker.process.send_signal(signal.SIGHUP)

        broker = Mosquitto(tmp_path, f"acl_file {tmp_path / 'rules'}")
        broker.allow = allow
        allow(*rules)
        return broker

    return make


def test_a_dropped_puback_stops_nothing_and_costs_no_connection(rig, broker, client):
    pubacks = count()
    with (
        Proxy(broker, down=lambda it, _: it.kind == PUBACK and next(pubacks) == 3) as proxy,
        rig(proxy) as gw,
    ):
        gw.link.patience = 0.3
        gw.online().trip(*map(str, range(1200)))
        gw.deliver()
        gw.until(lambda: len(alarmed(client)) == 1200)
        assert (gw.sink.problem, gw.link.connections, list(gw.sink.losses)) == (None, 1, [])


def test_a_connection_on_which_nothing_is_acknowledged_is_a_problem_and_is_replaced(rig, broker, client):
    def deaf_at_first(packet, connection):
        return packet.kind == PUBLISH and connection is proxy.clients[0]

    with Proxy(broker, deaf_at_first) as proxy, rig(proxy) as gw:
        gw.link.patience = 0.1
        gw.online().trip("kiln")
        gw.until(lambda: alarmed(client))
        assert gw.problems == {"the broker refuses our alarms: No answer in time"}
        assert not gw.sink.losses


def test_a_broker_whose_answers_are_always_late_is_waited_for(rig, broker, client):
    def late(packet, connection):
        if packet.kind == PUBACK:
            threading.Timer(0.4, pass_on, (connection, packet.body)).start()
        return packet.kind == PUBACK

    def pass_on(connection, body):
        with suppress(OSError):
            answer(connection, PUBACK, body)

    with Proxy(broker, down=late) as proxy, rig(proxy) as gw:
        gw.link.patience = 0.1
        gw.online().trip("kiln")
        gw.deliver()
        assert (gw.link.connections, list(gw.sink.losses)) == (1, [])


def test_the_sinks_are_down_for_just_as_long_as_the_broker(rig, broker):
    with rig(broker, home=True) as gw:
        assert gw.sink.problem
        gw.online()
        broker.stop()
        gw.until(lambda: not gw.link.online)
        assert "no connection" in gw.sink.problem and "no connection" in gw.home.problem
        broker.start()
        gw.online()
        assert (gw.sink.problem, gw.home.problem) == (None, None)


def refusing(reason, disliked):
    return lambda packet, client: disliked(packet) and answer(client, PUBACK, packet.number + reason)


def too_long(packet):
    return len(packet.topic) > 256


def ignoring(packet, client):
    return too_long(packet)


def test_alarms_do_not_wait_for_a_message_that_is_never_answered(rig, broker, client):
    with Proxy(broker, ignoring) as proxy, rig(proxy, protocol="3.1.1") as gw:
        gw.link.patience = 100
        gw.online().trip(LONG, *map(str, range(300)))
        gw.until(lambda: len(alarmed(client)) == 300)


@pytest.mark.parametrize(
    ("habit", "why"),
    [
        (hanging_up_on(too_long), "hangs up"),
        (refusing(b"\x90", too_long), "Topic name invalid"),
        (refusing(b"\x87", too_long), "Not authorized"),
        (ignoring, "No answer"),
    ],
    ids=["hangs up", "invalid", "forbidden", "ignored"],
)
def test_a_poisonous_alarm_goes_in_brief_is_reported_and_holds_up_no_other(rig, broker, client, habit, why):
    with Proxy(broker, habit) as proxy, rig(proxy) as gw:
        gw.link.patience = 0.15 if why == "No answer" else 10
        gw.online().trip("before", LONG, "after")
        gw.deliver()
        gw.until(lambda: alarmed(client) == {"before", "after"} and in_brief(client) and not gw.sink.problem)
        (loss,) = gw.sink.losses
        assert loss.startswith(f"hot of {LONG} (active") and "went only in brief" in loss and why in loss


def test_many_long_topics_and_their_repeats_and_ends_cost_no_more_connections_than_one(rig, broker, client):
    with Proxy(broker, hanging_up_on(too_long)) as proxy, rig(proxy) as gw:
        gw.online().trip(*(f"{n}{LONG}" for n in range(20)))
        gw.deliver()
        proxy.cut()
        gw.book.act(next(iter(gw.book.standing)), Event.REMOVE, START)
        gw.trip("last")
        gw.until(lambda: alarmed(client) and len(in_brief(client)) >= 21)
        gw.run_for(5)
        assert gw.link.connections <= 7


def test_an_alarm_refused_in_any_form_is_given_up_by_name_and_the_report_of_that_is_not(rig, broker):
    with Proxy(broker, refusing(b"\x99", lambda it: "/alarm/" in it.topic)) as proxy, rig(proxy) as gw:
        gw.online().trip("kiln")
        gw.book.report("gateway", Change("broker", "alarm-lost", None, True, START))
        gw.deliver()
        (loss,) = gw.sink.losses
        assert loss.startswith("hot of kiln (active at ")
        assert loss.endswith("was given up; the broker refused it: Payload format invalid")


def test_a_size_limit_that_is_not_stated_costs_only_an_alarms_detail(rig, tmp_path):
    with (
        Mosquitto(tmp_path, "max_packet_size 600") as broker,
        Client(broker.port) as client,
        rig(broker, protocol="3.1.1") as gw,
    ):
        gw.online().trip("wordy", message="w" * 600)
        gw.trip("plain")
        gw.until(lambda: alarmed(client) == {"plain"} and in_brief(client) == ["wordy"])


def test_alarms_are_kept_while_a_broker_hangs_up_on_them_all(rig, broker, client, monkeypatch):
    monkeypatch.setattr("tuyere.mqtt.quarantine.BARRED", Backoff(1, 1))
    monkeypatch.setattr("tuyere.sinks.mqtt.AFTER_HANG_UP", Backoff(1, 1))
    with Proxy(broker, hanging_up_on(lambda it: "/alarm/" in it.topic)) as proxy, rig(proxy) as gw:
        gw.online().trip("a", "b")
        gw.until(lambda: gw.problems)
        proxy.up = lambda packet, client: None
        gw.until(lambda: alarmed(client) == {"a", "b"} and not gw.sink.problem)
        assert not gw.sink.losses


def test_a_flaky_connection_costs_no_alarm_its_form(rig, broker, client):
    chance = random.Random(0)
    flaky = hanging_up_on(lambda it: it.kind == PUBLISH and chance.random() < 0.1)
    with Proxy(broker, flaky) as proxy, rig(proxy) as gw:
        gw.online().trip(*map(str, range(60)))
        gw.until(lambda: len(alarmed(client)) == 60)
        assert gw.link.connections > 3
        assert (list(gw.sink.losses), in_brief(client)) == ([], [])


def test_connections_that_never_last_convict_nothing(rig, broker, client, monkeypatch):
    monkeypatch.setattr("tuyere.mqtt.quarantine.IDLE_SECONDS", 5)
    with Proxy(broker, hanging_up_on(lambda it: "/alarm/" in it.topic)) as proxy, rig(proxy) as gw:
        gw.online().trip("kiln")
        while gw.link.connections < 15:
            gw.run_for(3)
            proxy.cut()
        assert not gw.problems
        proxy.up = lambda packet, client: None
        gw.until(lambda: alarmed(client) or gw.run_for(3) or proxy.cut())
        assert not gw.sink.losses


def test_a_poisonous_status_is_a_problem_that_holds_up_no_alarm(rig, broker, client):
    with Proxy(broker, hanging_up_on(lambda it: it.topic.endswith("/status"))) as proxy, rig(proxy) as gw:
        gw.until(lambda: gw.problems)
        connections = gw.link.connections
        gw.trip("kiln")
        gw.until(lambda: alarmed(client))
        gw.run_for(16)
        assert "refuses tuyere/gw/status: It hangs up" in gw.sink.problem
        assert gw.link.connections == connections


@pytest.mark.parametrize("ignored", [False, True], ids=["hangs up", "ignored"])
def test_a_poisonous_value_is_given_up_and_the_sink_says_so(rig, broker, client, monkeypatch, ignored):
    monkeypatch.setattr("tuyere.sinks.mqtt.AFTER_HANG_UP", Backoff(0.01, 1))
    habit = ignoring if ignored else hanging_up_on(too_long)
    with Proxy(broker, habit) as proxy, rig(proxy) as gw:
        gw.link.patience = 0.15 if ignored else 10
        gw.online().outbox.add("values", [Message(f"value/{it}/t", b"{}") for it in (LONG, "kiln", "oven")])
        gw.until(lambda: not gw.outbox.values.waiting and len(client.events("value")) >= 2)
        gw.run_for(1)
        assert gw.drops["broker-refused"] == 1
        assert "some of our values" in gw.sink.problem


@pytest.mark.parametrize("rules", [["read tuyere/#"], []], ids=["read only", "nothing"])
@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_an_acl_that_drops_our_messages_is_a_problem_until_they_get_through(rig, guarded, protocol, rules):
    with guarded(*rules) as broker, Client(broker.port) as client, rig(broker, protocol=protocol) as gw:
        gw.online().trip("kiln")
        gw.until(lambda: gw.problems)
        assert "Not authorized" in gw.sink.problem
        broker.allow("readwrite tuyere/#")
        gw.until(lambda: client.events("alarm", device="kiln") and not gw.sink.problem)


@pytest.mark.parametrize("rule", ["write", "readwrite"])
@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_an_acl_that_lets_us_write_is_no_problem(rig, guarded, protocol, rule):
    with guarded(f"{rule} #") as broker, rig(broker, protocol=protocol, home=True) as gw:
        gw.online().trip("kiln")
        gw.run_for(35)
        assert not gw.problems


def only_3_1_1(subscriptions):
    """A broker that acknowledges and discards what comes under `tuyere/`."""

    def up(packet, client):
        ours = b"tuyere/gw/" in packet.body
        if packet.kind == CONNECT and packet.body[6] == 5:
            raise HangUp
        if packet.kind == SUBSCRIBE and ours:
            if not subscriptions:
                raise HangUp
            return answer(client, SUBACK, packet.number + subscriptions)
        return packet.kind == PUBLISH and ours and answer(client, PUBACK, packet.number)

    return up


@pytest.mark.parametrize(
    ("suback", "topic", "problem"),
    [(b"\x80", "v3/+/devices/+/up", "The Things Stack discards"), (b"\0", "plant/+", "does not pass it on")],
)
def test_a_service_that_acknowledges_and_discards_is_a_problem(rig, broker, suback, topic, problem):
    with Proxy(broker, only_3_1_1(suback)) as proxy, rig(proxy, topic=topic) as gw:
        gw.until(lambda: gw.problems)
        assert problem in gw.sink.problem


@pytest.mark.parametrize("suback", [b"\x80", None], ids=["refuses", "hangs up"])
def test_an_old_broker_that_will_not_let_us_listen_gives_only_a_notice(rig, broker, suback):
    with Proxy(broker, only_3_1_1(suback)) as proxy, rig(proxy) as gw:
        gw.until(lambda: gw.link.notices)
        assert "nothing shows" in gw.link.notices[0]
        assert gw.link.online and not gw.problems


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_an_acl_against_home_assistant_is_its_sinks_problem_until_it_is_lifted(rig, guarded, protocol):
    with (
        guarded("readwrite tuyere/#", "read homeassistant/#") as broker,
        Client(broker.port, "homeassistant/#") as home,
        rig(broker, protocol=protocol, home=True) as gw,
    ):
        gw.online().trip("kiln", "pump")
        gw.until(lambda: gw.problems)
        assert "homeassistant/" in gw.home.problem and not gw.sink.problem
        broker.allow("readwrite #")
        gw.until(lambda: len(dict(home.heard)) == 2 and not gw.home.problem)


def test_a_broker_that_hangs_up_on_home_assistant_is_soon_left_in_peace(rig, broker, client):
    habit = hanging_up_on(lambda it: it.topic.startswith("homeassistant/"))
    with Proxy(broker, habit) as proxy, rig(proxy, home=True) as gw:
        gw.online().trip(*map(str, range(20)))
        gw.until(
            lambda: len(alarmed(client)) == len({it for it, _ in client.heard if "/device/" in it}) == 20
        )
        assert "hangs up" in gw.home.problem
        assert gw.link.connections < 20
        assert not gw.sink.losses
