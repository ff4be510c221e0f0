"""One table, saved in the many ways that people and programs save it."""

import gzip
import io
import json
import threading
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tuyere.block import BAD, code_of
from tuyere.errors import TuyereError
from tuyere_trainer.modelling.findings import Cancelled, listening
from tuyere_trainer.tables import Roles, TableOptions, describe, read_batches, read_tables
from tuyere_trainer.tables.files import column_names, text, workbook

NAMES = "time,Kühlung °C,flow,state"
ROWS = [
    "2026-03-13 08:15:00,1538.5,412,Running",
    "2026-03-13 08:15:05,1539.25,,Running",
    "2026-03-13 08:15:10,Bad Input,-3.5,Stopped",
]
PLAIN = "\n".join([NAMES, *ROWS, ""])
GERMAN = PLAIN.replace(",", ";").replace(".", ",")
START = 1773389700


def assert_is_the_table(recording):
    assert recording.names == ["Kühlung °C", "flow", "state"]
    assert recording.time.tolist() == [START, START + 5, START + 10]
    running, stopped = code_of("Running"), code_of("Stopped")
    expected = [[1538.5, 412, running], [1539.25, np.nan, running], [BAD, -3.5, stopped]]
    assert_array_equal(recording.values, expected)
    assert recording.words == {"state": {running: "Running", stopped: "Stopped"}}


def quoted(separator):
    return "".join(separator.join(f'"{c}"' for c in line.split(",")) + "\n" for line in PLAIN.splitlines())


SAVED = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("153", "1.53"),
    "thousands spaces": GERMAN.replace("153", "1\u00a053"),
    "thousands commas": quoted(",").replace("153", "1,53"),
    "spaces after separators": quoted(", "),
    "spaces around cells": PLAIN.replace(",", " , "),
    "CR LF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "CR CR LF": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.strip(),
    "blank lines": PLAIN.replace("\n", "\n\n  \n") + ",,,\n",
    "a separator ends each row": PLAIN.replace("\n", ",\n"),
    "a separator ends each row of data": "\n".join([NAMES, *(row + "," for row in ROWS)]),
    "titles": "sep=,\nFurnace 1; March\nExported,2026-03-14 09:00:00\n\n" + PLAIN,
    "padded titles": "Furnace 1,,,\nExported,2026-03-14,,\n,,,\n" + PLAIN,
    "groups above the names": ",Bath,Bath,\n" + PLAIN,
    "comments": "# logger 2, 5 Hz\n" + PLAIN.replace("Running\n", "Running\n# restarted\n"),
    "pasted below a blank line": "\n".join([NAMES, ROWS[0], "", NAMES, *ROWS[1:]]),
    "a Campbell logger's": "\n".join(
        ["TOA5,Kiln,CR1000,1,2", NAMES, "TS,Deg C,Volts,Text", ",Avg,Avg,", *ROWS]
    ),
    "pasted together": "\n".join([NAMES, ROWS[0], NAMES, *ROWS[1:]]),
    "newest first": "\n".join([NAMES, *ROWS[::-1]]),
    "UTF-8 with a mark": PLAIN.encode("utf-8-sig"),
    "UTF-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": PLAIN.encode("utf-16-le"),
    "Windows-1252": PLAIN.encode("cp1252"),
    "gzip": gzip.compress(GERMAN.encode("cp1252")),
}


@pytest.mark.parametrize("how", SAVED)
def test_the_way_text_is_saved_does_not_matter(read, how):
    assert_is_the_table(read(SAVED[how]))


def test_a_row_of_units_gives_the_units(read):
    recording = read("\n".join([NAMES, ",[°C],m3/h,", *ROWS]))
    assert_is_the_table(recording)
    assert recording.units == {"Kühlung °C": "°C", "flow": "m3/h"}


@given(st.text("°µ³üéÅ−€温度Ж", min_size=1, max_size=3), st.sampled_from(["utf-8", "utf-16", "cp1252"]))  # noqa: RUF001
def test_a_few_letters_among_many_figures_are_decoded_right(read, letters, encoding):
    content = f"time,T {letters}\n1,2.5\n".encode(encoding, "replace")
    assert read(content).names == [content.decode(encoding).split(",")[1].split("\n")[0]]


def test_another_code_page_is_given_by_flag(read):
    assert read("время,Температура\n1,2\n".encode("cp1251"), encoding="cp1251").names[1] == "Температура"
    with pytest.raises(TuyereError, match="check --encoding"):
        read(PLAIN.encode("cp1252"), encoding="utf-16")


def test_a_workbook_keeps_every_digit(read):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd.mm.yyyy hh:mm:ss"}) as book:
        book.add_worksheet("Cover").write(0, 0, "Monthly report")
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Furnace 1")
        sheet.write_row(2, 1, ["time", "leak"])
        for second, leak in enumerate([1.23456789e-9, "Bad Input", 2]):
            sheet.write_row(3 + second, 1, [datetime(2026, 3, 13, 8, 15, second), leak])
    recording = read(content.getvalue())
    assert recording.column("leak").tolist() == [1.23456789e-9, BAD, 2]
    assert recording.time.tolist() == [START, START + 1, START + 2]
    with pytest.raises(TuyereError, match='"Cover", "Data"'):
        read(content.getvalue(), sheet="Daten")


def test_parquet_and_data_frames_are_read_alike(tmp_path):
    frame = pl.read_csv(PLAIN.replace("Bad Input", "NaN").encode(), try_parse_dates=True)
    frame.write_parquet(tmp_path / "[1].parquet")
    assert_is_the_table(read_tables([tmp_path / "[1].parquet"]))
    assert_is_the_table(read_tables(frame))
    assert (
        read_tables(frame.with_columns(pl.col("time").dt.replace_time_zone("Etc/GMT-1"))).time[0]
        == START - 3600
    )


def test_json_lines_have_the_names_of_live_payloads(read):
    rows = [{"time": 1, "bath": {"temp": 1.5}, "on": True}, {"time": 2, "bath": {"temp": None}, "new": 7}]
    for content in ("\n".join(map(json.dumps, rows)) + '\n{"time": 3, "ba', json.dumps(rows, indent=1)):
        recording = read(content)
        assert recording.names == ["bath/temp", "on", "new"]
        assert_array_equal(recording.values, [[1.5, 1, np.nan], [BAD, np.nan, 7]])


@pytest.mark.parametrize(
    ("content", "names", "values"),
    [
        ("level\n1,5\n2,5\n", ["level"], [[1.5], [2.5]]),
        ("1 2.5 \n3 4.5 \n", ["column 1", "column 2"], [[1, 2.5], [3, 4.5]]),
        ("0,1\n5,6\n7,8\n", ["0", "1"], [[5, 6], [7, 8]]),
        ("Site,North\nInterval,5\ntime,a\n1,2\n2,3\n3,4\n", ["a"], [[2], [3], [4]]),
        ("u,i,\nVolts,Amps,\n1,2,\n", ["u", "i"], [[1, 2]]),
        (
            '{"a": 1, "b": true}\n{"a": null}\n{"a": "2", "b": 0.1}',
            ["a", "b"],
            [[1, 1], [BAD, np.nan], [2, 0.1]],
        ),
        ('{"a": true}\n{"a": 2}\n{"a": 1e-7}\n{"a": NaN}', ["a"], [[1], [2], [1e-7], [BAD]]),
        ('{"a": 1.2345678901234567e-7}\n{"a": "Bad Input"}', ["a"], [[1.2345678901234567e-7], [BAD]]),
        ("a,a\n1,2\n", ["a", "a (2)"], [[1, 2]]),
        ("a,a (3),a\n1,2,3\n", ["a", "a (3)", "a (3) (3)"], [[1, 2, 3]]),
        ("a;b\n45,5%;21 °C\n46%;-2 °C\n", ["a", "b"], [[45.5, 21], [46, -2]]),
        (",a\n0,2\n1,3\n", ["Unnamed 1", "a"], [[0, 2], [1, 3]]),
        ("a,b\n,\nNaN,\n1,2\n3,4\n", ["a", "b"], [[np.nan, np.nan], [BAD, np.nan], [1, 2], [3, 4]]),
        ("a,b\nOff line,2\n3,4\n5,6\n", ["a", "b"], [[BAD, 2], [3, 4], [5, 6]]),
        ("a,b\n1,2\n3,45,6\n7,8\n9\n", ["a", "b"], [[1, 2], [BAD, BAD], [7, 8], [9, np.nan]]),
        ("a,b\n1,2\n(3),4-\n5,6\n", ["a", "b"], [[1, 2], [BAD, BAD], [5, 6]]),
        ("a;b\n1,234;5\n", ["a", "b"], [[1.234, 5]]),
        ("a;b\n1.234;5,5\n", ["a", "b"], [[1234, 5.5]]),
        ("a;b\n1.234;5,5\n1.5;6,5\n", ["a", "b"], [[1.234, 5.5], [1.5, 6.5]]),
    ],
)
def test_odd_little_tables(read, content, names, values):
    recording = read(content)
    assert recording.names == names
    assert_array_equal(recording.values, values)


def test_a_comma_that_could_mark_thousands_is_asked_about(read):
    with pytest.raises(TuyereError, match=r'"1,234".*--decimal'):
        read("a\tb\n1,234\t5\n")
    assert read("a\tb\n1,234\t5\n", decimal="point").values[0, 0] == 1234
    assert read("a\tb\n1,234\t5\n", decimal="comma").values[0, 0] == 1.234


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (NAMES, "no rows"),
        ('a,b\n1,"2\n3,4\n5,6\n', "quotes"),
        ("a,b\n" + "1,2\n" * 20 + "1,5,2,5\n" * 5, "more cells"),
        ("time,a\nsoon,1\n", "--time"),
        (gzip.compress(PLAIN.encode())[:-20], "cut short"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "workbook"),
    ],
)
def test_what_cannot_be_read_is_refused_in_one_line(read, content, cause):
    with pytest.raises(TuyereError, match=f"^[^\n]*a.csv: .*{cause}[^\n]*$"):
        read(content)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_where_blocks_end_does_not_matter(read, monkeypatch, encoding, line_end):
    notes = ["plain"] * 20 + ['"two\nlines"', "Kühl"] * 9
    content = line_end.join(["n,note", *(f"{n},{note}" for n, note in enumerate(notes))]).encode(encoding)
    monkeypatch.setattr(text, "HEAD_SIZE", 100)
    monkeypatch.setattr(text, "BLOCK_SIZE", 100)
    recording = read(content)
    assert recording.column("n").tolist() == list(range(len(notes)))
    assert {"two\nlines", "Kühl"} < set(recording.words["note"].values())


def test_an_inch_mark_is_no_quote(read):
    recording = read('n,pipe\n1,5" steel\n2,none\n3,2" steel\n')
    assert list(recording.words["pipe"].values()) == ['5" steel', "none", '2" steel']


def test_batches_add_up_to_the_whole(save, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 200)
    rows = "".join(f"host{n // 40},{n},{'tcp' if n < 90 else 'udp'}\n" for n in range(120))
    paths = [save("device,bytes,protocol\n" + rows, name) for name in ("a.csv", "b.csv")]
    whole, batches = read_tables(paths, roles=Roles(events=True)), list(read_batches(paths, rows=30))
    assert len(batches) > 4 and column_names(paths, TableOptions()) == ["device", "bytes", "protocol"]
    for part in ("values", "time", "device", "file_row"):
        assert_array_equal(np.concatenate([getattr(batch, part) for batch in batches]), getattr(whole, part))
    assert (batches[-1].devices, batches[-1].words) == (whole.devices, whole.words)


def test_a_pattern_is_expanded_where_no_shell_did(save):
    save("a\n1\n", "1.csv")
    assert read_tables([save("a\n2\n", "2.csv").with_name("*.csv")]).column("a").tolist() == [1, 2]


PIECES = [
    *',;\t\n\n\r" {}[]:',
    "time",
    "tag",
    "value",
    "quality",
    "device",
    "1",
    "2,5",
    "-1e400",
    "NaN",
    "x",
    "\0",
]
PIECES += [
    "2026-03-10 08:15:00",
    "13/01/2026",
    "08:15",
    "Z",
    "é",
    "1773389700",
    ",result,table,_time",
    "Good",
]


@settings(max_examples=150)
@given(st.one_of(st.binary(max_size=60), st.lists(st.sampled_from(PIECES), max_size=40).map("".join)))
def test_any_file_gives_a_recording_or_a_message(read, content):
    for start in ("", "time,tag,value\n"):
        with suppress(TuyereError):
            recording = read(start + content if isinstance(content, str) else content)
            assert np.isfinite(recording.time).all() and describe(recording)
            assert sorted(recording.file_row) == list(range(len(recording.values)))


def test_an_object_that_is_once_null_keeps_its_fields(read):
    recording = read('{"t": 1, "bath": {"temp": 5}}\n{"t": 2, "bath": null}\n{"t": 3, "bath": {"temp": 6}}')
    assert_array_equal(recording.column("bath/temp"), [5, np.nan, 6])


def test_a_json_array_may_follow_a_comment_and_its_text_stays_as_it_is(read):
    assert read('// exported\n[{"a": 1},\n{"a": 2}]').column("a").tolist() == [1, 2]
    assert "null, open" in read('{"a": "null, open"}\n{"a": "shut"}').words["a"].values()


def test_the_zeros_that_a_power_cut_leaves_are_counted_or_refused(read):
    recording = read(PLAIN.encode() + bytes(4096))
    assert_is_the_table(recording.rows(slice(3)))
    assert recording.undated.tolist() == [3] and np.isnan(recording.values[3]).all()
    with pytest.raises(TuyereError, match="delete its zero bytes"):
        read(PLAIN.encode("cp1252") + bytes(4096))


def test_half_a_number_at_the_end_of_a_cut_file_is_bad(read):
    assert read("a,b\n1500.5,2\n1501.5,3\n15").column("a").tolist() == [1500.5, 1501.5, BAD]


def test_a_name_that_is_sought_shows_which_row_holds_the_names(read):
    recording = read("user,item\nu0,on\nu1,true\nu2,1\n", roles=Roles(required=("user", "item")))
    assert len(recording) == 3


def test_a_stray_cell_far_from_a_workbooks_table_is_refused(read, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_BLANK_CELLS", 1000)
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1, 2])
        sheet.write(2000, 100, "x")
    with pytest.raises(TuyereError, match=r"2,001 rows and 101 columns.*stray"):
        read(content.getvalue())


def test_strings_padded_with_zeros_are_read_or_refused(read):
    row = "2026-03-13 08:15:00,1538.5,412,run\0\0\0\n"
    assert read(f"{NAMES}\n{row * 50}").words == {"state": {code_of("run"): "run"}}
    with pytest.raises(TuyereError):
        read(f"{NAMES}\n{row * 50}".encode("cp1252"))


@pytest.mark.parametrize("rows", [25, 250])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_utf_16_that_was_appended_to_other_text_is_refused(read, monkeypatch, rows, encoding):
    monkeypatch.setattr(text, "HEAD_SIZE", 1000)
    with pytest.raises(TuyereError, match="not text"):
        read(("a,b\n" + "1,2\n" * rows).encode() + ("3,é\n" * 999).encode(encoding))


def test_a_line_without_end_is_refused(read, monkeypatch):
    monkeypatch.setattr(text, "HEAD_SIZE", 100)
    monkeypatch.setattr(text, "MAX_LINE", 1000)
    with pytest.raises(TuyereError, match="a line of over"):
        read("a,b\n" + "1," * 1000)


def test_reading_can_be_cancelled(read):
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(Cancelled), listening(None, cancel):
        read(PLAIN)
