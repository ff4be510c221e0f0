import pytest

from support.decoding import NOW, START, Decoding
from tuyere.block import BAD, code_of
from tuyere.formats import Context, FormatSettings, MessageReader

BOTH = [{"temp": 22.5, "hum": 40}]


@pytest.mark.parametrize(
    "lines",
    [
        ["temp:22.5,hum:40"], ["temp: 22.5; hum: 40;"], ["temp=22.5 hum=40"], [">temp:22.5,hum:40"],
        ["hum: 40 %  temp: 22.5°C"], ["temp:2.25e1\thum:+40\tstate:RUN"],
        ["temp,hum", "22.5,40"], ["temp, hum,", "22.5, 40,"], ["temp;hum", "22,5;40"],
        ["temp hum", "22.5 40"], ["temp,hum\r22.5,40"],
        ["temp\thum", "22.5\t40"], ['"temp","note","hum"', '22.5,"a, b",40'],
        ["\ufefftemp,hum\r\n22.5,40\r\n"], ["hum,temp", "temp,hum", "22.5,40"],
        ["temp,hum", "Hello, world", "temp, too high", "a,b,c", "ready", "22.5,40"],
        ['\ufeff{"temp": 22.5, "hum": "40"}\0'], [b'{"temp": 22.5, "unit": "\xb0C", "hum": 40}'],
        ['[{"temp": 22.5, "hum": 40}]'],
    ],
)  # fmt: skip
@pytest.mark.parametrize("topic", ["", "plant/pump"])
def test_the_same_readings_however_they_are_written(topic, lines):
    decoding = Decoding(["temp", "hum"], *["plant/+"] * bool(topic))
    for _ in range(4):  # the later ones by what has been learnt of the first
        assert decoding.values(topic, *lines) == BOTH


@pytest.mark.parametrize("line", ["22.5,40", "22.5 40", "22.5\t40"])
def test_columns_name_csv_whose_header_was_missed(line):
    assert Decoding(["temp", "hum"], columns=("temp", "hum")).values("", line) == BOTH
    without = Decoding(["temp", "hum"])
    assert without.values("", line) == []
    assert without.drops == {"no-header": 1}


def test_one_column_needs_only_its_header_or_its_name():
    assert Decoding(["temp"]).values("", "temp", "22.5", "booting", "23") == [{"temp": 22.5}, {"temp": 23}]
    assert Decoding(["temp"], columns=("temp",)).values("", "22.5") == [{"temp": 22.5}]
    assert Decoding(["value"]).values("", "22.5", "booting") == [{"value": 22.5}]


def test_a_new_header_without_our_inputs_stops_the_old_one():
    assert Decoding(["temp", "hum"]).values("", "temp,hum", "22.5,40", "volts,amps", "230,2") == BOTH


def test_a_header_that_names_a_column_twice_is_refused():
    decoding = Decoding(["temp"])
    assert decoding.values("", "temp,temp", "1,2") == []
    assert decoding.drops == {"repeated-column": 1, "no-header": 1}


def test_each_topic_has_its_own_header_until_the_source_reconnects():
    decoding = Decoding(["temp", "hum"], "+")
    decoding.send("a", "temp,hum")
    decoding.send("b", "hum,temp")
    assert decoding.values("a", "22.5,40") == decoding.values("b", "40,22.5") == BOTH
    assert decoding.values("a", "22.5,40", restarted=True) == []


@pytest.mark.parametrize(
    "lines",
    [
        ["time,device,Flow Rate", "2026-03-10T08:15:00Z,m 1,3"],
        ["time,device,Flow Rate", "2026-03-10 09:15:00,m 1,3"],
        ["time:2026-03-10T08:15:00Z,device:m 1,Flow Rate:3"],
        ["time:2026-03-10 09:15:00,device:m 1,Flow Rate:3"],
    ],
)
def test_lines_carry_time_and_device_and_names_with_spaces(lines):
    assert Decoding(["Flow Rate"]).send("", *lines) == [("m 1", START, {"Flow Rate": 3})]


@pytest.mark.parametrize(
    "line", ["temp:22.5.1,hum:40", "temp:,hum:40", "temp:22x5,hum:40", "temp:err,hum:40"]
)
def test_a_damaged_number_is_bad_and_not_its_first_digits(line):
    assert Decoding(["temp", "hum"]).values("", line) == [{"temp": BAD, "hum": 40}]


@pytest.mark.parametrize("line", ["temp:1,234.5,hum:40", "temp:22,5;hum:40", "temp:22 5,hum:40"])
def test_an_ambiguous_line_is_counted(line):
    decoding = Decoding(["temp", "hum"])
    assert decoding.values("", line) == []
    assert decoding.drops.total() == 1


@pytest.mark.parametrize("word", ["NaN", "nan", "-Infinity", "inf", "null", "1e999", '"n/a"'])
def test_one_failed_reading_does_not_lose_the_others(word):
    assert Decoding(["a", "b", "c"]).values("", f'{{"a": {word}, "b": 2}}') == [{"a": BAD, "b": 2}]


def test_several_objects_in_a_message_are_several_rows():
    assert Decoding(["a"], "+").values("d", '{"a": 1}\n{"a": 2}{"a": 3}') == [{"a": 1}, {"a": 2}, {"a": 3}]


def test_influx_tags_name_one_device_in_any_order_and_a_bad_line_loses_no_other():
    decoding = Decoding(["v"], "t")
    rows = decoding.send("t", "m,b=2,a=1 v=1\nm,a=1 v=\nm,a=1,b=2 v=2u")
    assert rows == [("m,a=1,b=2", NOW, {"v": 1}), ("m,a=1,b=2", NOW, {"v": 2})]
    assert decoding.drops == {"some-lines-unread": 1}


@pytest.mark.parametrize(
    "lines", [["temp,hum", "22.5,40"], ['{"temp": 22.5, "hum": 40}'], ["temp:22.5,hum:40"]]
)
def test_the_inputs_can_change_in_mid_stream(lines):
    decoding = Decoding(["temp"])
    for _ in range(3):
        assert decoding.values("", *lines) == [{"temp": 22.5}]
    decoding.want("hum", "temp")
    for _ in range(3):
        assert decoding.values("", lines[-1]) == BOTH


def test_a_state_with_a_comma_is_not_taken_for_a_header():
    reader = MessageReader(FormatSettings(), [], Context("hall", ["hall/+/+"]))
    for state in ("hand, local", "AUTO"):
        assert reader.read(b"hall/oven/mode", state.encode(), NOW) == [("oven", None, {"mode": state})]


@pytest.mark.parametrize("failed", ["ERR,ERR", "Timeout,Error", "Bad Input,Bad Input"])
def test_a_row_of_failed_readings_is_bad_and_does_not_replace_the_header(failed):
    assert Decoding("ab").values("", "a,b", "1,2", failed, "3,4")[1:] == [
        {"a": BAD, "b": BAD},
        {"a": 3, "b": 4},
    ]


def test_a_row_may_hold_only_text():
    stopped = {"state": code_of("Stop")}
    assert Decoding(["state"], text=["state"]).values("", "time,state", "2026-03-10T08:15Z,Stop") == [stopped]
    rows = Decoding(["a", "state"], text=["state"]).values("", "a,state", "Open,Stop", "1,Stop")
    assert rows == [{"a": BAD, **stopped}, {"a": 1, **stopped}]


@pytest.mark.parametrize("line", [b"t:2\xff.5", b"t:2\xff5", b"t:2O.5"])
def test_the_rest_of_a_garbled_number_is_no_unit(line):
    assert Decoding("t").values("", b"t:21.5\xb0C", line) == [{"t": 21.5}, {"t": BAD}]


@pytest.mark.parametrize(("name", "line"), [("pairs", "t=1,h"), ("pairs", "t=2;h"), ("influx", "m, t=1")])
def test_a_line_with_a_broken_part_gives_no_reading(name, line):
    assert Decoding(["t", "h"], format=name).values("", line) == []
