import csv
import io
import json
import threading
import time
from contextlib import contextmanager

import pytest

from support import wait_for
from support.broker import Client
from support.models import START, echo_model, saved
from tuyere.times import format_time

HOT = '[alarms.hot]\nsignal = "a"\nabove = 80\n'


def standing(agent):
    return sorted((alarm["device"], alarm["name"], alarm["state"]) for alarm in agent.api("alarms"))


def test_limits_have_delay_deadband_and_priority_and_may_be_expressions(gateway, client):
    settings = HOT + 'on_delay = "2s"\ndeadband = 5\npriority = "high"\n[alarms.apart]\nwhen = "a - b > 70"'
    with gateway(settings) as agent:
        agent.wait_for_sources()
        for n, level in enumerate([90, 70, 90, 90, 90, 77, 74]):
            client.publish("plant/d0", {"time": START + n, "a": level, "b": 5 if n == 5 else 50})
        wait_for(lambda: client.events("alarm", name="apart", state="cleared-unacknowledged"))
        wait_for(lambda: client.events("alarm", name="hot", state="cleared-unacknowledged"))
    raised, cleared = client.events("alarm", name="hot", priority="high", message="a 90, above 80")
    assert (raised["time"], cleared["time"]) == (format_time(START + 4), format_time(START + 6))
    assert client.events("alarm", name="apart")[0]["time"] == format_time(START + 5)


def test_predictions_are_published_and_alarmed_under_live_names(gateway, client, tmp_path):
    saved(echo_model(), tmp_path / "echo.tuyere")
    settings = '[models.echo]\nfile = "echo.tuyere"\ninputs = { a = "TI101" }\n'
    settings += '[alarms.soon]\nmodel = "echo"\nbelow = 5'
    with gateway(settings) as agent:
        agent.wait_for_sources()
        for n, value in enumerate([7, None, 3]):
            client.publish("plant/d0", {"time": START + n, "TI101": value, "b": 1})
        wait_for(
            lambda: len(client.events("value")) == 3 and client.events("alarm", name="soon", model="echo")
        )
    assert [(each["value"], each["quality"]) for each in client.events("value")] == [
        (7, "good"),
        (None, "partial"),
        (3, "good"),
    ]


def test_a_plant_state_suppresses_alarms_but_not_once_it_is_unknown(gateway, client):
    with gateway(HOT + '[suppress.stopped]\nwhen = "speed < 10"\nof = "plc"') as agent:
        agent.wait_for_sources()
        client.publish("plant/plc", {"speed": 0})
        client.publish("plant/d0", {"a": 99})
        wait_for(lambda: client.events("alarm", state="suppressed", by="stopped"))
        assert not client.events("alarm", state="active")
        client.publish("plant/plc", {"speed": None})
        wait_for(lambda: client.events("alarm", state="active"))


@contextmanager
def chatter(client, devices):
    """Devices send for as long as they are in the set."""
    done = threading.Event()

    def send():
        while not done.wait(0.1):
            for device in list(devices):
                client.publish(f"plant/{device}", {"a": 1})

    threading.Thread(target=send).start()
    try:
        yield
    finally:
        done.set()


@pytest.mark.slow
def test_one_silent_device_is_stale_but_sixty_are_one_alarm(gateway, broker, client):
    devices = {f"d{n}" for n in range(61)}
    with gateway(HOT + 'stale_after = "3s"') as agent, chatter(client, devices):
        agent.wait_for_rows(1000)
        devices.remove("d7")
        assert wait_for(lambda: standing(agent)) == [("d7", "stale", "active")]
        agent.command("forget", device="d7")
        devices.clear()
        assert wait_for(lambda: standing(agent)) == [("mqtt", "source-silent", "active")]
        broker.stop()
        wait_for(lambda: len(standing(agent)) > 1)
        time.sleep(2)
        assert standing(agent) == [("broker", "source-down", "active"), ("mqtt", "source-silent", "active")]
        broker.start()


def test_the_command_line_lists_acknowledges_shelves_and_looks_back(gateway, client, tuyere):
    with gateway('[alarms.hot]\nsignal = "=cmd"\nabove = 80') as agent:
        agent.wait_for_sources()
        for part in (range(11), range(11, 15)):
            for n in part:
                client.publish("plant/d0", {"time": START + n, "=cmd": 8.25 * n})
            agent.wait_for_rows(part.stop)

        def alarms(*words, **how):
            return tuyere("alarms", *words, "--http", agent.address, **how)

        occurrence, _, state, *_ = alarms().out.splitlines()[1].split()
        assert state == "active"
        assert "at most 30 days" in alarms("shelve", occurrence, "--for", "9w", fails=True).err
        alarms("shelve", occurrence, "--for", "8h")
        assert (
            "cannot acknowledge an alarm that is shelved" in alarms("acknowledge", occurrence, fails=True).err
        )
        assert "no alarm of 'd0' for `acknowledge`" in alarms("acknowledge", "d0", fails=True).err
        alarms("unshelve", occurrence[:3], fails=True)
        alarms("unshelve", occurrence[:4])
        assert alarms("acknowledge", "d0").err == "acknowledged hot on d0\n"
        assert alarms("readings", "d0").out == alarms("readings", occurrence).out
        assert json.loads(alarms("journal", "--json").out)[0]["state"] == "acknowledged"
        agent.stop()
        agent.start()
        header, *rows = csv.reader(io.StringIO(alarms("readings", occurrence).out))
        assert header == ["time", "'=cmd"]
        assert [float(value) for _, value in rows] == [8.25 * n for n in range(15)]
    assert "no agent answers" in alarms(fails=True).err


def test_commands_over_mqtt_are_off_until_allowed_and_a_retained_one_is_ignored(gateway, broker, client):
    acknowledge = {"command": "acknowledge", "occurrence": "all", "by": "scada"}
    with gateway() as agent:
        agent.wait_for_sources()
        client.publish("plant/d0", {"a": 99})
        wait_for(lambda: standing(agent))
        client.publish("tuyere/gw/command", acknowledge, retain=True)
        client.publish("plant/d0", {"a": 98})
        agent.wait_for_rows(2)
        assert standing(agent) == [("d0", "hot", "active")]
    with gateway("commands = true\n" + HOT) as agent, Client(broker.port, "tuyere/gw/reply") as replies:
        wait_for(lambda: agent.metric("dropped_total", "retained"))
        assert standing(agent) == [("d0", "hot", "active")]
        client.publish("tuyere/gw/command", b"[" * 9000)
        client.publish("tuyere/gw/command", acknowledge)
        wait_for(lambda: client.events("alarm", state="acknowledged", by="scada") and len(replies.heard) == 2)
        assert [reply["ok"] for reply in replies.events("reply")] == [False, True]


def test_the_agent_says_when_inputs_are_not_what_training_saw(gateway, client, tmp_path):
    with gateway("", "--model", saved(echo_model("abc"), tmp_path / "echo.tuyere")) as agent:
        agent.wait_for_sources()
        for n in range(100):
            client.publish("plant/d0", {"time": START + n, "a": 8.6e9 - n, "b": 5 + n % 2})
        wait_for(lambda: len(agent.api("overview")["status"]["notices"]) == 3)
        for words in ("a is far outside its training range", "b is much noisier", "c never arrives"):
            assert words in agent.output


def test_a_signal_is_stale_only_on_a_device_that_has_sent_it(gateway, client):
    settings = HOT + 'stale_after = 600\n[alarms.apart]\nwhen = "b - c > 70"\nstale_after = 600'
    with gateway(settings) as agent:
        agent.wait_for_sources()
        for n in range(30):
            client.publish("plant/pump", {"time": START + 30 * n, "a": 1})
            client.publish("plant/tank", {"time": START + 30 * n, "b": 1, "c": None if n else 1})
        agent.wait_for_rows(90)
        assert [(alarm["device"], alarm["name"], alarm["signal"]) for alarm in agent.api("alarms")] == [
            ("tank", "stale", "c")
        ]


def test_suppression_outlasts_a_restart_only_while_the_plant_state_does(gateway, client):
    with gateway(HOT + '[suppress.stopped]\nwhen = "speed < 10"') as agent:
        agent.wait_for_sources()
        client.publish("plant/d0", {"a": 99, "speed": 0})
        wait_for(lambda: standing(agent))
        agent.stop()
        assert standing(agent.start()) == [("d0", "hot", "suppressed")]
        client.publish("plant/d0", {"a": 99, "speed": 100})
        wait_for(lambda: client.events("alarm", state="active"))


def test_a_forgotten_device_that_comes_back_raises_every_alarm_again_under_new_ids(gateway, client):
    with gateway(HOT + '[alarms.hotter]\nwhen = "a > 90"') as agent:
        agent.wait_for_sources()
        for n in (1, 2):
            client.publish("plant/d0", {"time": START, "a": 90 + n})
            wait_for(lambda: len(standing(agent)) == 2)
            agent.command("forget", device="d0")
            assert not standing(agent)
        wait_for(lambda: len({alarm["occurrence"] for alarm in client.events("alarm", state="active")}) == 4)
