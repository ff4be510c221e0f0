"""Each fault is one alarm, which names its signal for as long as that is at fault."""

import re

import numpy as np
import pytest

from support.anomaly import changed, noise, pump, raised, run, train
from support.machines import Watch, blamed, pump_model, pump_run


def watch(*faults):
    return Watch(pump_model()[0], pump_run(6, *faults))


@pytest.fixture(scope="module")
def overlap():
    return watch("1day..3days:imbalance", "2days..4days:blocked-fan")


def test_a_second_fault_is_announced_while_the_first_stands(overlap):
    first, second = overlap.announced()
    assert (blamed(first), blamed(second)) == (["vibration"], ["winding"])
    assert 2 <= overlap.day_of(second) < 2.05


@pytest.mark.parametrize(
    ("since", "until", "causes"),
    [(0, 1, ""), (1.05, 2, "vibration"), (2.05, 3, "vibration;winding"), (3.25, 4, "winding"), (4.5, 6, "")],
)
def test_causes_are_true_at_every_row(overlap, since, until, causes):
    assert overlap.named("causes", since, until) == {causes}


def test_a_mended_signal_is_not_blamed_again_when_the_other_is_mended(overlap):
    assert overlap.named("causes", since=4) <= {"winding", ""}


def test_a_row_has_causes_exactly_when_it_is_in_alarm(overlap):
    table = overlap.table
    assert ((table["causes"].fill_null("") != "") == (table["alarm"] == 1)).all()


def test_a_meter_that_reads_high_is_blamed_and_not_the_signals_that_it_predicts():
    offset = watch("1.4days..2days:meter-offset")
    (alarm,) = offset.announced()
    (cause,) = alarm.causes
    assert cause.value - cause.expected == pytest.approx(15, abs=3)
    assert offset.named("causes", 1.45, 2) == {"flow"}


def test_an_event_that_moves_six_signals_is_one_alarm():
    burst = watch("1.4days..2days:burst-pipe")
    (alarm,) = burst.announced()
    assert "flow" in blamed(alarm)
    assert not any("ambient" in names for names in burst.named("causes"))


def test_one_of_ten_related_signals_is_named_alone():
    names = "abcdefghij"
    model = train(pump(2000, names=names))
    for name in names:
        later = changed(pump(600, 1, names), **{name: 6 * (np.arange(600) >= 300)})
        changes = [change for change in run(model, later).changes if change.on]
        assert {signal for change in changes for signal in blamed(change)} == {name}
        assert sum(change.is_announced for change in changes) == 1


def test_a_restless_signal_says_so():
    def made(seed):
        return {"level": 50 + noise(3000, seed, 0.98)}

    later = made(1)
    later["level"][1500:] += 0.35 * (-1) ** np.arange(1500)
    alarm = raised(run(train(made(0)), later))[0]
    now, usual = re.search(r"restless: it moves by ([\d.]+) .* usually by ([\d.]+)", alarm.message).groups()
    assert float(usual) == pytest.approx(0.16, rel=0.4)
    assert 2 * float(usual) < float(now) < 0.9


def test_a_spike_that_is_over_within_the_on_delay_is_no_alarm():
    model = train(pump(2000), on_delay="10s")
    rows = np.arange(600)
    assert not raised(run(model, changed(pump(600, 1), b=6 * np.isin(rows, [300, 301, 302]))))
    assert raised(run(model, changed(pump(600, 1), b=6 * (rows >= 300))))


def test_a_reading_that_is_back_for_the_moment_is_not_given_as_the_reason():
    later = changed(pump(600, 1), b=1.7 * np.isin(np.arange(600), [300, 301]))
    (alarm,) = raised(run(train(pump(2000)), later))
    assert alarm.step == 302
    assert alarm.message.startswith("b is erratic")


@pytest.mark.parametrize("seed", range(4))
def test_of_three_signals_that_predict_each_other_the_one_that_jumped_is_blamed(seed):
    def made(part):
        air, load = (noise(3000, [seed, part, j], 0.99) for j in range(2))
        columns = {"air": air, "load": load, "oil": air + load}
        return {
            name: each + 0.03 * noise(3000, [seed, part, len(name), ord(name[0])])
            for name, each in columns.items()
        }

    later = changed(made(1), oil=2.5 * (np.arange(3000) >= 2000))
    alarm = next(alarm for alarm in raised(run(train(made(0)), later)) if alarm.step >= 2000)
    assert blamed(alarm) == ["oil"]
