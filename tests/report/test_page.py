import re
from datetime import UTC, datetime
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuyere_trainer.report.charts import SIDE, date_axis, extent, number_axis, timeline_chart
from tuyere_trainer.report.parts import Bars, Plot, Table, Timeline, Verdict, terminal_text
from tuyere_trainer.report.report import render_page


def every_part(name, values):
    time, values = np.arange(len(values)), np.array(values, float)
    series = {name: values}
    return [
        Verdict(name, warning=True),
        Table(name, [name, name], [[name, value] for value in values], name, shaded=True),
        Timeline(name, time, series, series, (values, values), {name: 1}, {name: values > 0}, note=name),
        Plot(name, name, name, {name: (values, values)}, diagonal=True),
        Plot(name, name, name, {name: (time, values)}, "dots"),
        Bars(name, {f"{name}{j}": value for j, value in enumerate(values)}),
    ]


def elements(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, [name for name, _ in attributes]))
    parser.feed(page)
    return found


def points(mark):
    return np.array(re.findall(r"[ML]([-\d.]+) ([-\d.]+)", mark.path), float)


def test_users_text_stays_text_and_nothing_is_fetched():
    odd = "\"'><b onclick=x>{{ 7 * 7 }}</title></svg>"
    plain, page = (render_page(name, name, every_part(name, [1, 2]), name) for name in ("plain", odd))
    assert elements(page) == elements(plain)
    assert "{{ 7 * 7 }}" in page
    assert not re.search(r"<script|src=|href=|url\(|@import", page)


@given(st.lists(st.floats(-1e300, 1e300) | st.sampled_from([np.nan, np.inf, 0.1]), max_size=6))
def test_any_numbers_can_be_drawn(values):
    page = render_page("", "", every_part("x", values), "")
    assert not re.search("nan|inf", "".join(re.findall(r' (?:d|x|y|style)="([^"]*)"', page)))


def test_a_long_series_is_thinned_but_keeps_its_peaks_and_its_short_alarms():
    values = np.random.default_rng(0).normal(size=1_000_000)
    values[[250_000, 750_000]] = 100, -100
    part = Timeline("", np.arange(len(values)), {"x": values}, spans={"alarm": values == 100})
    span, line = timeline_chart(part, "").marks
    drawn = points(line)
    assert len(drawn) < 3 * SIDE
    assert drawn[drawn[:, 1].argmin()] == pytest.approx([250, 45], abs=1)
    assert drawn[drawn[:, 1].argmax()] == pytest.approx([750, 955], abs=1)
    assert points(span)[:, 0] == pytest.approx([250], abs=1)


def test_a_ceiling_keeps_the_limit_in_sight_and_says_what_it_cut():
    chart = timeline_chart(Timeline("", [0, 1], {"x": [0, 5000]}, limits={"limit": 1}, ceiling=4), "")
    assert points(chart.marks[1])[0, 1] < 0.75 * SIDE
    assert "5000" in chart.y_label


@pytest.mark.parametrize("rows", [100, 10_000])
def test_a_line_breaks_at_missing_readings_and_at_pauses(rows):
    time, values = np.arange(rows, dtype=float), np.ones(rows)
    time[rows // 2 :] += rows
    values[rows // 10 : rows // 5] = np.nan
    (line,) = timeline_chart(Timeline("", time[::-1], {"x": values[::-1]}), "").marks
    assert line.path.count("M") == 3


@pytest.mark.parametrize(
    ("seconds", "labels"),
    [
        (40, ["22:00:00", "22:00:10", "22:00:20", "22:00:30", "22:00:40"]),
        (4 * 3600, ["22:00", "23:00", "02 Mar", "01:00", "02:00"]),
        (4 * 86_400, ["02 Mar", "03 Mar", "04 Mar", "05 Mar"]),
        (400 * 86_400, ["Apr 2026", "Jul 2026", "Oct 2026", "Jan 2027", "Apr 2027"]),
    ],
)
def test_time_is_labelled_at_round_moments(seconds, labels):
    start = datetime(2026, 3, 1, 22, tzinfo=UTC).timestamp()
    assert list(date_axis(start, start + seconds).labels.values()) == labels


@given(st.floats(-1e12, 1e12), st.floats(0, 1e12))
def test_the_labels_of_an_axis_differ(low, size):
    labels = list(number_axis(*extent([low, low + size])).labels.values())
    assert 2 <= len(set(labels)) == len(labels) <= 6


def test_the_terminal_gets_aligned_tables_then_verdicts_and_no_control_codes():
    rows = [["a\x1b[2Jb", 1234.5678, ""], ["naive", None, ""], ["c", 0.12345, ""]]
    table = Table("Errors", ["Model", "Mean", "Blank"], rows)
    assert terminal_text([Verdict("Too short.", warning=True), table, Bars("unseen", {})]).splitlines() == [
        "Errors",
        "  Model       Mean",
        "  a\\x1b[2Jb  1,235",
        "  naive          -",
        "  c          0.123",
        "",
        "Warning: Too short.",
    ]
