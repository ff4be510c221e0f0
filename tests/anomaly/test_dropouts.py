"""On a gateway, signals that go stale or stuck together are one alarm."""

import numpy as np
import pytest

from support.anomaly import pump, pumps_model


@pytest.fixture(params=["stale", "stuck"])
def name(request):
    return request.param


@pytest.fixture
def send(site, name):
    """Sends rows in which some signals have dropped out. Each spell is those signals and its rows."""
    site.start(pumps_model("p0", "p1"))
    healthy = pump(2000, 20)
    frozen = {}
    sent = 0

    def send(*spells, rows_a_tick=10):
        nonlocal sent
        columns = {signal: [] for signal in healthy}
        for out, rows in spells:
            for signal, column in healthy.items():
                if signal not in out:
                    frozen.pop(signal, None)
                elif signal not in frozen:
                    frozen[signal] = column[sent] if name == "stuck" else np.nan
                columns[signal] += [frozen.get(signal, reading) for reading in column[sent : sent + rows]]
            sent += rows
        site.send(p0=columns, rows_a_tick=rows_a_tick)

    send(("", 20))
    return send


def signals_of(alarm):
    return "".join(cause.signal for cause in alarm.causes)


def standing(site, name):
    return sorted(map(signals_of, site.on(name)))


def announced(site, name):
    return [signals_of(alarm) for alarm in site.heard if (alarm.key.name, alarm.state) == (name, "active")]


@pytest.mark.parametrize("rows_a_tick", [1, 100])
def test_one_alarm_names_them_all_and_clears_with_them(site, send, name, rows_a_tick):
    send(("abc", 100), rows_a_tick=rows_a_tick)
    (alarm,) = site.on(name)
    assert alarm.message.startswith('"a", "b", "c" ' + ("are stuck" if name == "stuck" else "have had no"))
    send(("", 20), rows_a_tick=rows_a_tick)
    assert announced(site, name) == ["abc"]
    assert not site.on(name)


def test_a_signal_that_drops_out_later_has_its_own_alarm(site, send, name):
    send(("ab", 30), ("abc", 100))
    assert announced(site, name) == standing(site, name) == ["ab", "c"]


def test_when_the_first_recovers_the_rest_are_raised_anew(site, send, name):
    send(("abc", 100), ("bc", 20))
    assert announced(site, name) == ["abc", "bc"]
    assert standing(site, name) == ["bc"]
    send(("", 20))
    assert not site.on(name)


@pytest.mark.parametrize("left", ["ac", "a"])
def test_when_another_recovers_the_alarm_stands_and_stops_naming_it(site, send, name, left):
    send(("abc", 100), (left, 20))
    assert announced(site, name) == ["abc"]
    assert standing(site, name) == [left]
    assert '"b"' not in site.on(name)[0].message


@pytest.mark.parametrize("swap", ["restart", "push"])
@pytest.mark.parametrize(("left", "raised"), [("abc", []), ("ab", []), ("a", []), ("bc", ["bc"]), ("", [])])
def test_it_is_still_one_true_alarm_after_a_restart_or_a_new_model(site, send, name, swap, left, raised):
    send(("abc", 100))
    site.start() if swap == "restart" else site.push(pumps_model("p0", "p1", "p2", seed=10))
    send((left, 100))
    assert announced(site, name) == ["abc", *raised]
    assert standing(site, name) == [left] * bool(left)
    send(("", 20))
    assert not site.on(name)


@pytest.mark.parametrize("second", ["abc", "ab", "b"])
def test_two_dropouts_in_one_backlog_are_two_alarms(site, send, name, second):
    send(("abc", 100), ("", 20), (second, 100), rows_a_tick=220)
    assert announced(site, name) == ["abc", second]
    send((second, 20))
    assert standing(site, name) == [second]


def test_a_second_dropout_that_ends_just_after_a_backlog_clears(site, send, name):
    send(("abc", 100), ("", 20), ("b", 100), rows_a_tick=220)
    send(("", 20))
    assert not site.on(name)


@pytest.mark.parametrize(("count", "alone", "floods"), [(6, 6, 0), (12, 0, 1)])
def test_a_partial_recovery_neither_begins_a_flood_nor_breaks_one_up(site, count, alone, floods):
    devices = [f"p{n}" for n in range(count)]
    site.start(pumps_model(*devices))
    for seed, out in enumerate(["", "abc", "ab"]):
        lost = dict.fromkeys(out, np.full(100, np.nan))
        site.send(**{device: pump(100, 20 + seed) | lost for device in devices}, rows_a_tick=1)
        assert (len(site.on("stale")), len(site.on("many-stale"))) == ((alone, floods) if out else (0, 0))
