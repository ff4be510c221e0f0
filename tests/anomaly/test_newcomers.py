"""What a device learns while it warms up is not taken for normal in silence."""

import re

import numpy as np
import pytest

from support.anomaly import changed, noise, pump, pumps_model
from support.stored import FOLDER

SUSPECT = "suspect-baseline"
ADVICE = "`tuyere alarms rebaseline 'pump 2'`"


@pytest.fixture
def fleet_site(site):
    site.start(pumps_model("p0", "p1", "p2"))
    return site


@pytest.mark.parametrize(
    "model",
    [pumps_model, lambda: FOLDER / "models/nameless.tuyere"],
    ids=["today's", "0.2.0's"],
)
def test_a_nameless_models_alarm_says_how_to_give_an_unlike_device_its_own_baseline(site, model):
    site.start(model())
    site.send(**{"pump 2": changed(pump(100, 20), a=5)})
    (alarm,) = site.on("anomaly")
    assert ADVICE in alarm.message
    site.command("rebaseline", device="pump 2")
    site.send(**{"pump 2": changed(pump(400, 21), a=5)})
    assert not site.on()


def test_a_device_that_has_been_normal_gets_no_such_advice(site):
    site.start(pumps_model())
    site.send(p=pump(100, 20))
    site.start()
    site.send(p=changed(pump(20, 21), a=5))
    assert "rebaseline" not in site.on("anomaly")[0].message


@pytest.mark.parametrize("method", ["auto", "entropy-knn"])
def test_a_newcomer_far_from_all_trained_devices_is_reported_until_it_is_accepted(site, method):
    site.start(pumps_model("p0", "p1", "p2", method=method))
    site.send(**{"pump 2": changed(pump(360, 20), a=12), "sound": pump(360, 21)})
    site.tick(20)
    (alarm,) = site.on()
    assert (alarm.key.device, alarm.key.name, [it.signal for it in alarm.causes]) == (
        "pump 2",
        SUSPECT,
        ["a"],
    )
    level, low, high = map(float, re.search(r"a (\S+), where .* (\S+) to (\S+)\)", alarm.message).groups())
    assert [level, low, high] == pytest.approx([22, 10, 10.6], abs=0.6)
    assert ADVICE in alarm.message

    for go_on in site.start, lambda: site.push(pumps_model("p0", "p1", method=method)):
        go_on()
        site.send(**{"pump 2": changed(pump(100, 22), a=12)})
        assert site.on() == [alarm]
    site.command("acknowledge", occurrence=alarm.occurrence)
    for go_on in site.start, site.roll_back:
        go_on()
        site.send(**{"pump 2": changed(pump(100, 23), a=12)})
    assert site.states(SUSPECT) == ["active", "acknowledged", "normal"]


def test_newcomers_that_warm_up_together_are_one_alarm_and_a_later_one_raises_it_anew(fleet_site):
    site = fleet_site
    crowd = {f"n{n}": changed(pump(320, 20 + n), b=15) for n in range(12)}
    site.send(**crowd)
    (alarm,) = site.on(SUSPECT)
    assert (alarm.key.device, alarm.message[:10]) == ("gw", "12 devices")
    site.command("rebaseline", device="n0")
    site.command("forget", device="n1")
    assert site.on(SUSPECT)[0].message.startswith("10 devices")
    assert site.states(SUSPECT) == ["active"]
    site.send(late=changed(pump(320, 40), b=15))
    (anew,) = site.on(SUSPECT)
    assert anew.message.startswith("11 devices")
    assert anew.occurrence != alarm.occurrence


def test_training_on_the_newcomer_ends_the_doubt_until_a_rollback(fleet_site):
    fleet_site.send(p3=changed(pump(320, 20), b=15))
    fleet_site.push(pumps_model("p0", "p1", "p2", "p3"))
    fleet_site.tick()
    assert not fleet_site.on(SUSPECT)
    fleet_site.roll_back()
    fleet_site.tick(5)
    assert fleet_site.on(SUSPECT)


@pytest.mark.parametrize("shift", [3, 12])
@pytest.mark.parametrize("onset", [20, 100, 170, 185])
def test_a_fault_that_begins_during_a_warm_up_is_not_learnt_in_silence(fleet_site, onset, shift):
    fleet_site.send(new=changed(pump(360, 20), c=shift * (np.arange(360) >= onset)))
    assert "c" in [cause.signal for alarm in fleet_site.on() for cause in alarm.causes]


def test_a_newcomer_that_is_too_restless_to_be_watched_is_reported(fleet_site):
    fleet_site.send(new=changed(pump(320, 20), c=5 * noise(320)))
    assert "times as much as in any trained device" in fleet_site.on(SUSPECT)[0].message


def test_sound_newcomers_get_no_alarm(fleet_site):
    fleet_site.send(**{f"n{n}": changed(pump(320, 20 + n), a=n / 20) for n in range(20)})
    assert not fleet_site.heard


def test_a_warm_up_that_does_not_end_is_an_alarm_until_it_does(fleet_site):
    site = fleet_site
    site.settings.models["m"].stale_after = 600
    for seed in range(8):  # a row in two minutes, where training had one a second
        site.start()
        for row in range(6):
            site.send(period=120, slow=pump(1, 10 * seed + row))
            site.tick(24, seconds=5)
        site.gateway.models["m"].save_all()
    (alarm,) = site.on(SUSPECT)
    assert "slow cannot be watched" in alarm.message
    site.command("acknowledge", occurrence="all")
    assert site.on(SUSPECT)
    site.send(slow=pump(200, 20))
    assert not site.on()


def test_stray_names_leave_nothing_to_fill_the_table_of_devices_at_the_next_start(fleet_site):
    site = fleet_site
    site.send(**{f"stray{n}": pump(1, n) for n in range(20)})
    site.tick(5)
    site.gateway.models["m"].save_all()
    site.start()
    assert not [name for name in site.gateway.devices.known if name.startswith("stray")]
