"""From simulated flows to an alarm on a running gateway, as docs/intrusion.md has it."""

import pytest

from support import wait_for
from support.agent import Agent
from tuyere.cli import main
from tuyere.engine import load_model
from tuyere.formats.flows.format import OTHER_HOSTS
from tuyere_sim.flows import FlowOptions, flow_table, simulate_flows
from tuyere_trainer.api import train
from tuyere_trainer.replaying import replay
from tuyere_trainer.training import read_for

pytestmark = pytest.mark.slow

SCAN = {"seed": 1, "duration": 900, "attacks": 1, "only": ("scan",), "flows": 10_000}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flows")
    for line in (
        "sim flows --duration 90min --attacks 8 --only scan --only flood --flows 250 --csv @/flows.csv",
        "train intrusion @/flows.csv -o @/intrusion --label label",
        "sim flows --duration 90min --attacks 0 --shape zeek --csv @/conn.log",
        "train anomaly @/conn.log -o @/anomaly",
    ):
        assert not main([word.replace("@", str(folder)) for word in line.split()])
    return folder


def raised(path, **options):
    model = load_model(path)
    changes = replay(model, read_for(model, flow_table(FlowOptions(**options)))).changes
    return [change for change in changes if change.on]


@pytest.mark.parametrize("task", ["intrusion", "anomaly"])
def test_other_days_are_quiet_and_a_flood_from_forged_sources_is_one_alarm(models, task):
    assert raised(models / task, seed=2, attacks=0) == []
    flood = {"duration": 600, "attacks": 1, "only": ("flood",), "flows": 25_000, "forged": True}
    assert [change.device for change in raised(models / task, seed=3, **flood)] == [OTHER_HOSTS]


def test_without_labels_a_beacon_is_one_alarm_that_ends_with_it(models):
    model, flows = (
        load_model(models / "anomaly"),
        flow_table(FlowOptions(seed=4, attacks=3, only=("beacon",))),
    )
    changes = replay(model, read_for(model, flows)).changes
    assert [(change.name, change.on) for change in changes] == [("beacon", True), ("beacon", False)] * 3
    assert [flows["attack"][change.step] for change in changes[::2]] == [0, 1, 2]
    assert changes[0].message.startswith("calls port 443 of one address every ")


def test_hosts_are_learnt_from_any_table_of_flows_less_an_excluded_attack():
    names = {"device": "src_ip", "destination": "dst_ip", "destination_port": "dst_port"}
    flows = flow_table(FlowOptions(duration=3600, attacks=1, only=("beacon",))).rename(names)
    attack, flows = flows.filter(label="beacon")["time"], flows.select("time", *names.values())
    for exclude, alarms in ((), 0), ((f"{attack.min()}..{attack.max()}",), 1):
        model = train("anomaly", flows, method="hosts", device="src_ip", exclude=exclude)
        assert sum(change.on for change in replay(model, read_for(model, flows)).changes) == alarms


def test_a_scan_in_a_rotating_log_is_one_alarm_from_each_model(models, tmp_path):
    made, log = simulate_flows(FlowOptions(**SCAN, shape="zeek")), tmp_path / "conn.log"
    source, half = made.truth["device"][0], len(made.lines) // 2
    (tmp_path / "gateway.toml").write_text(
        '[sources.zeek]\ntype = "file"\npath = "conn.log"\n'
        + "".join(f"[models.{task}]\nfile = '{models / task}'\n" for task in ("intrusion", "anomaly"))
    )
    log.write_text("\n".join([*made.header, ""]))
    with Agent(tmp_path, tmp_path / "gateway.toml") as agent:
        agent.wait_for_sources()
        with log.open("a") as file:
            file.write("\n".join([*made.lines[:half], ""]))
        log.rename(tmp_path / "conn.1.log")
        log.write_text("\n".join([*made.header, *made.lines[half:], ""]))
        agent.wait_for_rows(2 * len(made.lines))
        wait_for(
            lambda: any(
                alarm["score"] > 9900 for alarm in agent.api("alarms") if alarm["name"] == "intrusion"
            ),
            30,
        )
        unusual, scan = sorted(agent.api("alarms"), key=lambda alarm: alarm["name"])
        assert agent.metric("rows_total") == 2 * len(made.lines)
    assert scan["message"] == f"{scan['score']:.0f} flows of class scan from {source}"
    assert scan["score"] <= 10_000
    assert unusual["device"] == source
    assert "host_" in unusual["message"]


def test_suricata_over_mqtt_needs_no_settings(models, tmp_path, broker, client):
    made = simulate_flows(FlowOptions(**SCAN | {"duration": 60, "flows": 300}, shape="suricata"))
    with Agent(
        tmp_path, "--model", models / "intrusion", "--broker", broker.url, "--topic", "ids/#"
    ) as agent:
        agent.wait_for_sources()
        for line in made.lines:
            client.publish("ids/eve", line)
        agent.wait_for_rows(len(made.lines))
        (alarm,) = agent.api("alarms")
    assert (alarm["device"], alarm["signal"]) == (made.truth["device"][0], "scan")
