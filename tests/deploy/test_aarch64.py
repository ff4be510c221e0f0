"""A flashed gateway under qemu, with Debian's arm64 Python. `.ci/arm64-root DIR` makes TUYERE_ARM64."""

import os
import shlex
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import parity, program
from support.agent import Agent
from tuyere.cli import main

pytestmark = pytest.mark.slow

MOTES = "sim motes --motes 2 --duration 1day --period 120"
HEATS = "sim furnace --period 60"
FLOWS = "sim flows --attacks 2 --duration 10min --flows 100"
# What makes the model, and what makes the readings that it then gets.
KINDS = {
    "anomaly": (
        f"{MOTES} --faults 0 --csv TRAIN; train anomaly TRAIN -o MODEL",
        f"{MOTES} --faults 8 --start 2026-01-08T00:00Z",
    ),
    "entropy-knn": (
        f"{MOTES} --faults 0 --csv TRAIN; train anomaly TRAIN -o MODEL --method entropy-knn",
        f"{MOTES} --faults 8 --start 2026-01-08T00:00Z",
    ),
    "softsensor": (
        f"{MOTES} --faults 0 --csv TRAIN; train softsensor TRAIN -o MODEL --target humidity "
        "--method rbf --centres 4",
        f"{MOTES} --faults 2 --start 2026-01-08T00:00Z",
    ),
    "endpoint": (
        f"{HEATS} --heats 20 --csv TRAIN; "
        "train endpoint TRAIN -o MODEL --batch heat --when running --warn 30min",
        f"{HEATS} --heats 2 --seed 1",
    ),
    "intrusion": (
        f"{FLOWS} --labelled --csv TRAIN; train intrusion TRAIN -o MODEL --label label",
        f"{FLOWS} --seed 1",
    ),
}
GRAPH = """<ir_version: 8, opset_import: ["": 17]>
g (float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {2, -1}> { y = MatMul(x, w) }"""


def make(kind, folder):
    names = {"MODEL": f"{kind}.tuyere", "TRAIN": "train.csv", "LIVE": "live.csv"}
    paths = {word: str(folder / name) for word, name in names.items()}
    for line in f"{KINDS[kind][0]}; {KINDS[kind][1]} --csv LIVE".split(";"):
        assert not main([paths.get(word, word) for word in line.split()])
    return Path(paths["MODEL"]), Path(paths["LIVE"])


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """Its command and its environment. It is flashed with one model, and runs them all."""
    qemu, folder = program("qemu-aarch64-static"), tmp_path_factory.mktemp("aarch64")
    if not os.environ.get("TUYERE_ARM64"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("TUYERE_ARM64 is not set")
    root, wheels = (Path(os.environ["TUYERE_ARM64"]).absolute() / name for name in ("root", "wheels"))
    python = (root / "usr/bin/python3").readlink().name
    flags = f"--arch aarch64 --python {python.removeprefix('python')} --no-push".split()
    onnx.save(onnx.parser.parse_model(GRAPH), folder / "own.onnx")
    model = folder / "own.tuyere"
    assert not main(["wrap", str(folder / "own.onnx"), "--inputs", "a,b", "-o", str(model)])
    assert not main(["flash", str(folder / "gw"), "--model", str(model), "--wheels", str(wheels), *flags])
    assert not [*folder.glob("gw/releases/*/lib/numba*"), *folder.glob("gw/releases/*/lib/llvmlite*")]
    emulated = shlex.join(map(str, (qemu, "-cpu", "cortex-a53", "-L", root, root / "usr/bin" / python)))
    (folder / python).write_text(f'#!/bin/sh\nexec {emulated} "$@"\n')
    (folder / python).chmod(0o755)
    return folder / "gw/bin/tuyere", {
        "PATH": f"{folder}:/usr/bin:/bin",
        "TZ": os.environ.get("TZ", ":/etc/localtime"),
    }


def test_a_wrapped_onnx_model_gives_its_known_answers(gateway):
    subprocess.run([gateway[0], "selftest", "models"], env=gateway[1], check=True)


def test_a_recommender_gives_its_known_answers(gateway, tuyere, tmp_path, broker):
    rows = (
        f"u{user},i{(user % 3 * 7 + step * (1 + user % 2)) % 20}" for user in range(40) for step in range(8)
    )
    (tmp_path / "log.csv").write_text("\n".join(["user,item", *rows]))
    tuyere("train", "recommender", tmp_path / "log.csv", "-o", tmp_path / "m")
    words = "run", "--check", "--model", tmp_path / "m", "--broker", broker.url
    subprocess.run([gateway[0], *words], env=gateway[1], check=True)


@pytest.mark.parametrize("kind", KINDS)
def test_it_gives_the_workstations_results(kind, gateway, broker, client, tmp_path, monkeypatch):
    monkeypatch.setattr(parity, "Agent", partial(Agent, command=[gateway[0]], env=gateway[1]))
    found = parity.Comparison(tmp_path, *make(kind, tmp_path), "--broker", broker.url)
    assert client.events("status", machine="aarch64")
    replayed, live = found.alarms
    assert live == replayed
    if hasattr(found, "values"):
        replayed, live = found.values
        assert np.isfinite(replayed[:, 0]).sum() > 100
        np.testing.assert_allclose(live, replayed, rtol=1e-5)
        assert found.qualities[0] == found.qualities[1]
    else:
        assert replayed
