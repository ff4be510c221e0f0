"""Rows come in the order in which a gateway would have met them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tuyere_trainer.tables import Roles

START = 1773389700


def table(times, name="a", value=lambda time: time):
    return f"time,{name}\n" + "".join(f"{START + time},{value(time)}\n" for time in times)


@pytest.mark.parametrize(
    "times", [[*range(20), 5.5, *range(20, 40)], [*range(30), *np.arange(10.5, 40)]], ids=["late", "set back"]
)
def test_what_a_gateway_could_have_met_is_kept(read, times):
    assert read(table(times)).column("a").tolist() == times


@pytest.mark.parametrize("times", [range(40)[::-1], np.random.default_rng(0).permutation(40)])
def test_any_other_order_is_sorted_and_the_files_is_remembered(read, times):
    recording = read(table(times))
    assert recording.column("a").tolist() == list(range(40))
    assert np.array(times)[recording.file_row].tolist() == list(range(40))


def test_events_stay_as_they_are(read):
    assert read(table([3, 2, 2, 1]), roles=Roles(events=True)).column("a").tolist() == [3, 2, 2, 1]


def test_devices_and_batches_each_have_their_own_time(read):
    rows = "".join(f"{time},{group},{10 * group + time}\n" for group in range(5) for time in range(3))
    assert_array_equal(read("time,device,a\n" + rows).file_row, range(15))
    assert_array_equal(read("time,heat,a\n" + rows, roles=Roles(batch="heat")).file_row, range(15))


def test_one_signal_after_another_is_sorted(read):
    rows = [f"{time},1," for time in range(30)] + [f"{time}.5,,2" for time in range(30)]
    assert (np.diff(read("\n".join(["time,a,b", *rows])).time) == 0.5).all()


@pytest.mark.parametrize(
    "contents",
    [
        [table([*range(30), *range(20, 50)])],
        [table(range(30)), table(range(20, 50))],
        [table(range(20, 50)), table(range(30))],
    ],
    ids=["pasted", "overlapping", "last file first"],
)
def test_an_overlap_does_not_look_like_a_clock_set_back(read, contents):
    recording = read(*contents)
    assert recording.column("a").tolist() == sorted([*range(30), *range(20, 50)])
    assert sorted(recording.file_row) == list(range(60))


def test_files_with_different_signals_are_joined_by_time(read):
    tall = "time,tag,value\n" + f"{START + 2},c,9\n"
    recording = read(table([0, 1, 2]), table([0, 2], "b"), tall)
    assert recording.names == ["a", "b", "c"]
    assert_array_equal(recording.values, [[0, 0, np.nan], [1, np.nan, np.nan], [2, 2, 9]])


def test_files_that_disagree_about_the_same_time_are_told_apart(read):
    assert read(table(range(5), "value"), table(range(5), "value", np.negative)).names == ["a", "b"]
    recording = read(table(range(5), "flow"), table(range(5), "flow", np.negative))
    assert recording.devices == ["a", "b"] and recording.device.tolist() == [0, 1] * 5


def test_runs_that_each_count_from_zero_follow_one_another(read):
    run = "time,a\n" + "".join(f"{time},{{0}}\n" for time in range(5))
    assert read(run.format(1), run.format(2)).column("a").tolist() == [1] * 5 + [2] * 5
