import json

import pytest

from support import wait_for
from support.agent import Agent
from support.broker import Client
from support.decoding import SAMPLES


def agent_with(folder, broker, source, alarm):
    settings = folder / "gateway.toml"
    settings.write_text(f'[sources.in]\ntype = "mqtt"\n{source}\n[alarms.hot]\n{alarm}\n')
    return Agent(folder, settings, "--broker", broker.url)


def test_each_bad_message_is_counted_and_the_next_good_one_is_scored(tmp_path, broker, client):
    bad = ['{"t": 2', "", b"\xff\xfe", "[]", '{"t": NaN}', "x" * 2_000_000]
    with agent_with(tmp_path, broker, 'topic = "plant/+/state"', 'signal = "t"\nabove = 50') as agent:
        agent.wait_for_sources()
        for count, payload in enumerate(bad, 1):
            client.publish("plant/a/state", payload)
            client.publish("plant/a/state", {"t": count})
            agent.wait_for_rows(count)
            assert (agent.metric("rows_total"), agent.metric("dropped_total")) == (count, count)


def test_a_sparkplug_node_is_asked_for_its_birth_and_a_standing_value_alarms(tmp_path, broker, client):
    payloads = json.loads((SAMPLES / "sparkplug.json").read_text())
    source, alarm = (
        'topic = "spBv1.0/melt/+/edge/#"\nrebirth = true',
        'signal = "temp"\nabove = 1500\non_delay = 1',
    )
    with Client(broker.port, "spBv1.0/melt/NCMD/edge") as node, agent_with(tmp_path, broker, source, alarm):
        wait_for(lambda: node.heard)
        node.publish("spBv1.0/melt/NBIRTH/edge", bytes.fromhex(payloads["node birth"]))
        node.publish("spBv1.0/melt/DBIRTH/edge/furnace", bytes.fromhex(payloads["device birth"]))
        [event] = wait_for(lambda: client.events("alarm", name="hot", state="active"))
    assert event["device"] == "melt/edge/furnace"
    assert len(node.heard) == 1


@pytest.mark.slow
def test_a_shellys_will_is_followed_though_the_settings_name_only_its_events(tmp_path, broker, client):
    client.publish("hall/online", "true", retain=True).wait_for_publish()
    alarm = 'signal = "temperature:0/tC"\nabove = 50\nstale_after = 1'
    with agent_with(tmp_path, broker, 'topic = "+/events/rpc"', alarm) as agent:
        agent.wait_for_sources()
        params = {"temperature:0": {"tC": 20}}
        client.publish("hall/events/rpc", {"src": "shelly-a", "method": "NotifyStatus", "params": params})
        agent.wait_for_rows(3)
        client.publish("hall/online", "false")
        wait_for(lambda: client.events("alarm", device="shelly-a", name="stale", state="active"), 20)
