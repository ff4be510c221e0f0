"""A number that is written for people is read if it can mean only one thing."""

import pytest

from support.decoding import Decoding
from tuyere.block import BAD, code_of

CLEAR = {
    "70.5 °C": 70.5, "70,5": 70.5, "-0,125": -0.125, "\u221270,5°C": -70.5, "1234,567": 1234.567, "40%": 40,
    "1.234,5 kWh": 1234.5, "1,234.5": 1234.5, "230V": 230, "1.5A": 1.5, "12 m³/h": 12, "293 K": 293,
}  # fmt: skip
DOUBTFUL = ["1,200", "1,200 W", "118,120,122", "1.2k", "2K", "404 Not Found", "1F", "0x1F", "5 of 7", "7-8"]


@pytest.mark.parametrize(("text", "number"), [*CLEAR.items(), *((it, BAD) for it in DOUBTFUL)])
@pytest.mark.parametrize(
    ("topic", "form"), [("p/oven", '{"temp": "X"}'), ("p/oven/temp", "X"), ("p/oven", 'n,temp\n1,"X"')]
)
def test_a_written_number_is_right_or_bad(topic, form, text, number):
    decoding = Decoding(["temp"], "p/#")
    for _ in range(3):
        decoding.send(topic, form.replace("X", "1"))
    assert decoding.values(topic, form.replace("X", text)) == [{"temp": number}]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("70.", 70),
        ("-.5", -0.5),
        ("+7.5", 7.5),
        ("007.50", 7.5),
        ("70,5", 70.5),
        ("1,200", BAD),
        ("1.e-05", 1e-5),
    ],
)
@pytest.mark.parametrize("form", ['{"temp":X,"note":"+07., 1,2,}"}', '{"note":"+07., 1,2,}", "temp": X, }'])
def test_json_as_firmware_prints_it(form, text, number):
    decoding = Decoding(["temp", "note"], text=["note"])
    assert decoding.values("", form.replace("X", text)) == [{"temp": number, "note": code_of("+07., 1,2,}")}]


@pytest.mark.parametrize("text", ["1.2.3", "1,2,3", "1,234.5", ".", "7 0", "--7"])
def test_a_damaged_number_in_json_is_not_mended_into_another(text):
    assert Decoding(["temp"]).values("", f'{{"temp":{text}}}') == []


def test_a_signal_that_changes_its_unit_is_bad_meanwhile():
    decoding = Decoding(["power"], "+/+")
    assert decoding.values("a/power", "900 W", "1.2 kW", "950 W") == [{"power": it} for it in (900, BAD, 950)]
    assert decoding.values("b/power", "1.2 kW") == [{"power": 1.2}]


def test_a_text_signal_keeps_its_codes():
    rows = Decoding(["size"], "+/+", text=["size"]).values("a/size", "70,5", "230V", "7")
    assert [row["size"] > 2**52 for row in rows] == [True, True, False]


@pytest.mark.parametrize("line", ["70,5", "70.5 °C", b"70.5\xb0C"])
def test_a_port_with_one_column(line):
    assert Decoding(["temp"], columns=("temp",)).values("", line) == [{"temp": 70.5}]
    assert Decoding(["temp"]).values("", "temp", line) == [{"temp": 70.5}]
    assert Decoding(["value"]).values("", line) == [{"value": 70.5}]


def test_a_row_with_units_is_no_new_header():
    assert Decoding(["u", "f"]).values("", "u,f", "230V,50Hz") == [{"u": 230, "f": 50}]


def test_between_tabs_a_comma_may_mark_thousands():
    assert Decoding("ab").values("", "a\tb", "1,200\t1,5") == [{"a": BAD, "b": 1.5}]


@pytest.mark.parametrize("header", ["a,12V", "a,b,12V"])
@pytest.mark.parametrize("topic", ["", "p/supply"])
def test_a_new_header_may_have_columns_named_like_readings(topic, header):
    columns = header.split(",")
    decoding = Decoding([columns[0]], "p/#")
    decoding.send(topic, "a,b", "1,2")
    assert decoding.values(topic, header, ",".join("789"[: len(columns)])) == [{columns[0]: 7}]


def test_a_whole_number_is_not_taken_for_hexadecimal_once_its_unit_is_known():
    rows = Decoding(["temp"], "+/+").values("a/temp", "84.5C", "86C", "86F")
    assert rows == [{"temp": it} for it in (84.5, 86, BAD)]


def test_a_row_of_whole_degrees_is_no_new_header():
    rows = Decoding("ab").values("", "a,b", "20.5C,30.5C", "21C,31C", "1,2")
    assert rows[1:] == [{"a": 21, "b": 31}, {"a": 1, "b": 2}]
