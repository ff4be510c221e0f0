import contextlib
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tuyere.block import code_of
from tuyere.engine import Pipeline
from tuyere.errors import ModelError, TuyereError
from tuyere.expressions import expression_spec, parse
from tuyere.model import Input, Model, Timing
from tuyere.stages import build_stage


def calculate(text, time=None, **columns):
    values = np.column_stack([np.atleast_1d(np.array(each, float)) for each in columns.values()])
    stage = expression_spec([parse(text)], list(columns), "out")
    inputs = [Input(name=name) for name in columns]
    pipeline = Pipeline(Model(task="test", inputs=inputs, timing=Timing(), stages=[stage]))
    time = np.array(time or range(len(values)), float)
    result = pipeline.run(np.full(len(values), pipeline.admit(""), np.int32), time, values)
    return result.matrices["out"][:, 0].tolist()


@pytest.mark.parametrize("kernels", ["", "python"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b - 1", -2), ("a + b * 2", 8), ("-a ^ 2", -4), ("a ** b ** 2", 512), ("a ^ -1 * 4", 2),
        ("12 / a / b", 2), ("max(a, b, 1e1) + MIN(a, +b)", 12), ("abs(a - b) + sqrt(4) + ln(1)", 3),
        ("not a > b AND b = 3", 1), ("a > b or a >= 2 and b != 3", 0), ("(a < b) == true", 1),
        ("a / 0", nan), ("sqrt(-a)", nan), ("ln(0)", nan), ("(-a) ^ .5", nan), ("1 / (a / 0)", nan),
        ("lost * 0", nan), ("lost > 1", nan), ("lost != 1", nan), ("not lost", nan), ("max(a, lost)", nan),
        ("lost ^ 0", nan), ("lost and a", nan), ("lost or 0", nan), ("lost and 0", 0), ("lost or a", 1),
    ],
)  # fmt: skip
def test_value(text, expected, kernels, monkeypatch):
    monkeypatch.setenv("TUYERE_KERNELS", kernels)
    assert calculate(text, a=2, b=3, lost=inf) == pytest.approx([expected], nan_ok=True)


TREES = st.recursive(
    st.sampled_from(["a", "b", "1.5", "0", "7"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+-*"), inner).map(" ".join),
        st.tuples(inner, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), inner).map(
            lambda parts: f"({' '.join(parts)})"
        ),
        st.tuples(st.sampled_from(["min", "max"]), inner, inner).map(lambda p: f"{p[0]}({p[1]}, {p[2]})"),
        inner.map("-({})".format),
    ),
    max_leaves=12,
)


@given(TREES, st.integers(-3, 3), st.integers(-3, 3))
def test_arithmetic_is_pythons(text, a, b):
    assert calculate(text, a=a, b=b) == [eval(text)]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"a1()-+^<=,`'\". ", "not ", " or ", "min(", "rate(", "'x'"])).map("".join))
def test_any_text_is_refused_or_gives_a_sound_program(text):
    with contextlib.suppress(TuyereError):
        expression = parse(text)
        columns = [*expression.names, "other"]
        spec = expression_spec([expression], columns, "out")
        try:
            assert build_stage(spec, len(spec.reads) * len(columns)).width == 1
        except ModelError as error:
            pytest.fail(str(error))


def test_odd_names_and_text_states():
    columns = {
        "Temp (°C)": [5, 5],
        "TI.101": [1, 1],
        "a`b": [1, 1],
        "mode": [code_of("Run"), code_of("Stop")],
    }
    text = "(`Temp (°C)` - TI.101 - `a``b`) * ('Run' == mode)"
    assert calculate(text, **columns) == [3, 0]
    assert (parse(text).names, parse(text).text_names) == (tuple(columns), ("mode",))


def test_rate_does_not_leap_when_a_meter_reads_0_for_one_row(interpreted):
    found = calculate("rate(total)", time=[0, 10, 20, 30, 40], total=[5000, 5010, 0, 5030, 5040])
    assert found == pytest.approx([nan, 1, nan, nan, 1], nan_ok=True)


def test_rate_passes_over_a_reset_and_slope_does_not(interpreted):
    readings = {"time": [0, 10, 20, 30, 40, 60], "total": [100, 120, 120, 5, 15, 55]}
    assert calculate("rate(total)", **readings) == pytest.approx([nan, 2, 0, nan, nan, 2], nan_ok=True)
    assert calculate("slope(total)", **readings) == pytest.approx([nan, 2, 0, -11.5, 1, 2], nan_ok=True)


def test_rate_of_a_slow_totaliser_stands_between_its_readings():
    found = calculate("rate(total)", total=[0, nan, nan, 6, nan, inf, 18], quick=range(7))
    assert found == pytest.approx([nan, nan, nan, 2, 2, nan, 4], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "it ends where a number"), ("(speed", 'ends where ")"'), ("motor speed > 1", "`backticks`"),
        ('"motor speed" > 1', "`backticks`"), ("speed == 'on", "never closed"),
        ("1 < speed < 2", "with `and`"),
        ("speed && 1", "write and, or, not"), ("Sped > 1", 'no column "Sped"; did you mean `speed`'),
        ("flow > 1", 'the columns are "speed"'),
        ("__import__('os')", "no function"), ("1e999", "not a value"),
        ("rate(speed * 2)", "takes one column"), ("(" * 500 + "1", "nested"), ("-" * 500 + "1", "nested"),
        ("2^" * 500 + "1", "nested"), ("1+" * 3000 + "1", "the limit is"),
    ],
    ids=lambda text: text[:20],
)  # fmt: skip
def test_errors_name_the_cause(text, why):
    with pytest.raises(TuyereError) as raised:
        calculate(text, speed=1)
    assert why in str(raised.value)


@given(st.integers(0, 17), st.integers(-2, 30))
def test_a_damaged_program_is_refused_or_stays_within_its_arrays(place, number):
    spec = expression_spec([parse("rate(a) + 1 > -b"), parse("c")], ["a", "b"], "out", names=["c"])
    spec.arrays["program"].flat[place] = number
    model = Model(task="test", inputs=[Input(name="a"), Input(name="b")], timing=Timing(), stages=[spec])
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(ModelError):
        patch.setenv("TUYERE_KERNELS", "python")
        pipeline = Pipeline(model)
        result = pipeline.run(np.array([pipeline.admit("")], np.int32), np.zeros(1), np.ones((1, 2)))
        assert not np.isinf(result.matrices["out"]).any()


def test_a_wincc_tag_needs_no_backticks():
    assert parse(r"Ofen1\Blasen_Ein > 1").names == (r"Ofen1\Blasen_Ein",)
