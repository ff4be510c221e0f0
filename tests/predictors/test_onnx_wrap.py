"""A user's own ONNX model, in replay and on a gateway."""

import csv
import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

from support import wait_for
from support.agent import Agent
from tuyere.errors import ModelError
from tuyere.stages.predictors.onnx import open_session

DIFFERENCE = "(float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {2, -1}> { y = MatMul(x, w) }"


def graph_of(text, opset=17):
    return parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> own {text}')


@pytest.fixture
def wrap(tuyere, tmp_path):
    def run(graph, *flags, inputs="a,b", fails=False):
        (tmp_path / "own.onnx").write_bytes(graph if isinstance(graph, bytes) else graph.SerializeToString())
        done = tuyere(
            "wrap", tmp_path / "own.onnx", "--inputs", inputs, "-o", tmp_path / "own", *flags, fails=fails
        )
        assert (tmp_path / "own").exists() != fails
        return done.err if fails else tmp_path / "own"

    return run


@pytest.fixture
def replayed(tuyere, tmp_path):
    def run(model, table):
        (tmp_path / "t.csv").write_text(table)
        rows = csv.DictReader(tuyere("replay", model, tmp_path / "t.csv").out.splitlines())
        return [float(row["value"]) if row["value"] else row["quality"] for row in rows]

    return run


@pytest.mark.parametrize(
    "text",
    [
        DIFFERENCE,
        DIFFERENCE.replace("float", "double"),
        DIFFERENCE.replace("N", "1"),
        "(float[2] x) => (float y) <float[2] w = {2, -1}> { y = MatMul(x, w) }",
        "(float[N, 1] p, double[N] q) => (float[N, 1] y) <int64[1] one = {1}> "
        "{ r = Cast<to = 1>(q) s = Unsqueeze(r, one) t = Add(p, p) y = Sub(t, s) }",
        "(float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {2, -1}> "
        "{ p = MatMul(x, w) m = ReduceMax(p) q = Sub(p, p) y = Add(q, m) }",
        "(float[N, 1] b, float[N, 1] a) => (float[N, 1] y) { t = Add(a, a) y = Sub(t, b) }",
    ],
    ids=["float", "double", "one row", "no row axis", "an input each", "mixes rows", "by name"],
)
def test_each_row_gets_its_own_value(wrap, replayed, text):
    assert replayed(wrap(graph_of(text)), "b,a\n1,5\n2,3\n7,1\n") == [9, 4, -5]


def test_a_row_that_is_not_finite_never_reaches_the_graph(wrap, replayed):
    blind = "(float[N, 2] x) => (int64[N, 1] y) { y = ArgMax<axis = 1>(x) }"
    assert replayed(wrap(graph_of(blind)), "a,b\n1,2\nBad,2\n1e300,1\n5,2\n") == [1, "missing", "missing", 0]


def test_a_reading_that_the_graph_fails_on_costs_only_its_row(wrap, replayed):
    table = ", ".join(map(str, range(1000)))
    lookup = f"(float[N, 1] x) => (float[N, 1] y) <float[1000] w = {{{table}}}> "
    lookup += "{ i = Cast<to = 7>(x) y = Gather(w, i) }"
    assert replayed(wrap(graph_of(lookup), inputs="a"), "a\n3\n5000\n8\n") == [3, "missing", 8]


def test_one_of_several_columns_must_be_chosen(wrap, replayed):
    both = graph_of("(float[N, 2] x) => (float[N, 2] y, float[N, 2] z) { y = Abs(x) z = Neg(x) }")
    assert "--column" in wrap(both, fails=True)
    assert "choose y or z" in wrap(both, "--take", "w", fails=True)
    assert replayed(wrap(both, "--take", "z", "--column", 1), "a,b\n1,2\n3,5\n") == [-2, -5]


@pytest.mark.parametrize(
    ("graph", "inputs", "cause"),
    [
        (b"not a model", "a,b", "not an ONNX model"),
        (b"", "a,b", "not an ONNX model"),
        (graph_of(DIFFERENCE, 999), "a,b", "opset 999"),
        (graph_of(DIFFERENCE), "a,b,c", "takes 2 numbers"),
        (graph_of(DIFFERENCE), "a,a", "different names"),
        (graph_of("(int64[N, 2] x) => (int64[N, 2] y) { y = Abs(x) }"), "a,b", "float or double"),
        (graph_of("(float[N, T, 2] x) => (float y) { y = ReduceMax<keepdims = 0>(x) }"), "a,b", "sequence"),
        (graph_of("(float[N, 1] x) => (float[N, 1] y) { y = RandomNormalLike(x) }"), "a", "each time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_run_is_refused_with_its_cause(wrap, graph, inputs, cause):
    assert cause in wrap(graph, inputs=inputs, fails=True)


@pytest.mark.parametrize("constant", [False, True])
def test_weights_in_another_file_are_refused_here_and_on_a_gateway(wrap, tmp_path, monkeypatch, constant):
    graph, weights = graph_of(DIFFERENCE), numpy_helper.from_array(np.ones((2, 1), np.float32), "w")
    del graph.graph.initializer[:]
    if constant:
        graph.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=weights))
    else:
        graph.graph.initializer.append(weights)
    monkeypatch.chdir(tmp_path)
    onnx.save(graph, "split.onnx", save_as_external_data=True, size_threshold=0, convert_attribute=True)
    content = (tmp_path / "split.onnx").read_bytes()
    assert "weights are in other files" in wrap(content, fails=True)
    with pytest.raises(ModelError):
        open_session(content)


def test_a_gateway_publishes_its_values(wrap, tmp_path, broker, client):
    model = wrap(graph_of(DIFFERENCE), "--target", "lime")
    with Agent(tmp_path, "--model", model, "--broker", broker.url, "--topic", "plant/+") as agent:
        agent.wait_for_sources()
        client.publish("plant/kiln", {"a": 5, "b": 1})
        assert wait_for(lambda: client.events("value"))[0]["value"] == 9
        assert "tuyere/gw/value/kiln/lime" in dict(client.heard)


IDLING = """
import json, os, sys, time
import numpy as np
from tuyere.engine import Pipeline, load_model

def threads():
    return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else 0

pipelines = [Pipeline(load_model(sys.argv[1]))]
before = threads()
pipelines += [Pipeline(load_model(sys.argv[1])) for _ in range(19)]
devices = [np.array([pipeline.admit("")], np.int32) for pipeline in pipelines]
own, whole = time.thread_time(), time.process_time()
for second in range(10):
    for pipeline, device in zip(pipelines, devices):
        pipeline.run(device, np.array([float(second)]), np.ones((1, 2)))
    time.sleep(0.05)
print(json.dumps([before, threads(), time.process_time() - whole - (time.thread_time() - own)]))
"""


def test_twenty_models_start_no_threads_and_nothing_spins(wrap):
    done = subprocess.run(
        [sys.executable, "-c", IDLING, wrap(graph_of(DIFFERENCE))], capture_output=True, check=True
    )
    with_one, with_twenty, spent_by_other_threads = json.loads(done.stdout)
    assert with_twenty == with_one
    assert spent_by_other_threads < 0.02
