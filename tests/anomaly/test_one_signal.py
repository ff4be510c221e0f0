"""A replaced sensor gets a new baseline, while the other signals stay watched."""

import pytest

from support.agent import Agent
from support.anomaly import changed, noise, pump, pumps_model, recorded, train
from tuyere.errors import TuyereError
from tuyere.quality import GOOD

DEVICES = pytest.mark.parametrize("device", ["p0", "new"])


def start(site, device, **model):
    site.start(pumps_model("p0", "p1", **model))
    site.send(**{device: pump(260, 20)})
    return lambda rows, seed, **by: site.send(**{device: changed(pump(rows, seed), **by)})


@DEVICES
@pytest.mark.parametrize("replaced", [{"a": 40}, {"a": 3, "b": -3}])
def test_replaced_sensors_are_accepted_and_then_watched_again(site, device, replaced):
    send = start(site, device)
    send(20, 21, **replaced)
    site.command("rebaseline", device=device, signals=list(replaced))
    send(40, 22, **replaced)
    assert not site.on()
    site.heard.clear()
    for go_on in site.start, lambda: None, site.start:
        go_on()
        send(400, 23, **replaced)
    assert not site.heard
    send(40, 24, **replaced | {"a": replaced["a"] + 2})
    assert site.on("anomaly")[0].causes[0].signal == "a"


@DEVICES
@pytest.mark.parametrize("after", [0, 100, 400])
def test_a_fault_within_the_range_of_a_signal_that_it_predicts_is_found_throughout(site, device, after):
    send = start(site, device)
    site.command("rebaseline", device=device, signals=["a"])
    send(after, 21, a=40)
    send(40, 22, a=40, c=1.5)
    (alarm,) = site.on()
    assert alarm.causes[0].signal == "c"


@DEVICES
def test_the_other_signals_alarms_go_on_standing(site, device):
    send = start(site, device)
    send(60, 21, c=1.5)
    site.command("rebaseline", device=device, signals=["a"])
    send(500, 22, a=40, c=1.5)
    assert site.states() == ["active"]


@pytest.mark.parametrize("after", [10, 300])
@pytest.mark.parametrize("model", [("p0", "p1"), ()], ids=["fleet", "nameless"])
def test_the_next_model_takes_it_over(site, model, after):
    site.start(pumps_model(*model))
    site.send(new=pump(260, 20))
    site.command("rebaseline", device="new", signals=["a"])
    site.send(new=changed(pump(after, 21), a=40))
    site.push(pumps_model(*model, seed=10))
    site.send(new=changed(pump(600, 22), a=40))
    assert not site.heard
    site.send(new=changed(pump(40, 23), a=40, c=1.5))
    assert site.states() == ["active"]


def test_a_sensor_in_another_unit_does_not_make_the_others_alarm(site):
    start(site, "p0")
    site.command("rebaseline", device="p0", signals=["a"])
    columns = pump(1000, 21)
    site.send(p0=columns | {"a": 32 + 10 * columns["a"]})
    assert not site.heard


def test_under_entropy_knn_the_others_are_scored_meanwhile(site):
    send = start(site, "p0", method="entropy-knn")
    site.command("rebaseline", device="p0", signals=["a"])
    send(100, 21, a=40)
    assert not site.heard
    site.send(p0=changed(pump(80, 22), a=40) | {"b": 20 + 0.01 * noise(80), "c": 30 + 0.01 * noise(80)})
    assert site.on("anomaly")


def test_an_unknown_signal_is_refused_with_near_names(site):
    recording = recorded(pump(300, names=["pressure", "flow"]))
    site.start((train(recording), recording))
    site.send(p=pump(5, names=["pressure", "flow"]))
    with pytest.raises(TuyereError, match='did you mean "pressure"'):
        site.command("rebaseline", device="p", signals=["flow", "presure"])
    site.send(p=pump(5, 1, names=["pressure", "flow"]))
    assert site.gateway.models["m"].monitor.history.quality[0] == GOOD


@pytest.mark.slow
def test_the_command_passes_on_each_signal(tmp_path, broker, client, detector, tuyere):
    with Agent(tmp_path, "--model", detector, "--broker", broker.url, "--topic", "plant/+") as agent:
        agent.wait_for_sources()
        client.publish("plant/d0", {"a": 20, "b": 50, "c": 80})
        agent.wait_for_rows(1)
        done = tuyere("alarms", "rebaseline", "d0", "--signal", "a", "--signal", "c", "--http", agent.address)
        assert 'for "a", "c"' in done.err
