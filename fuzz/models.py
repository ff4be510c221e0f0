"""A model that loads must never make a kernel leave its arrays, whatever rows it is then given.

An input is JSON: the name of a stored model, then edits. `[PATH, VALUE]` sets a member of the manifest, and
`[PATH, HOW, AT, VALUE]` changes the array that the member names. Anyone who can edit a model can also give it
matching known answers, so one that fails only those is run all the same.
"""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from functools import cache
from random import Random
from typing import Any

import numpy as np

from fuzz import ROOT
from fuzz.checked import checked_kernels
from fuzz.other_stages import adaptive_detector, other_stages
from fuzz.trees import leaves, put
from tuyere.engine import Pipeline
from tuyere.engine.opening import prove, read_model
from tuyere.errors import TuyereError
from tuyere.model import Model, file

MODELS = {path.stem: path.read_bytes() for path in sorted(ROOT.glob("tests/stored/format-1/*.tuyere"))}
MODELS["detector"] = file.encode(read_model(MODELS["anomaly"]))
MODELS["nameless"] = file.encode(
    read_model((ROOT / "tests/stored/0.2.0/models/nameless.tuyere").read_bytes())
)
MODELS["adaptive"] = file.encode(adaptive_detector()[0])
MODELS["others"] = file.encode(other_stages())
UNREAD = "table_options", "options", "summary"  # by the engine
NUMBERS = [0, 1, -1, 2, 3, 7, 64, 255, 1000, 2**15, 2**31 - 1, -(2**31), 2**40, 2**63, 0.5, 1e-300, 1e300]
OTHERS = [None, True, "", "inputs", "ages[0]", "inputs[0:0]", "$", [], [0], [""], {}]
ROWS = 3  # of the known answers that are kept, since uncompiled kernels are slow
MAX_EDITS = 4


def seeds() -> list[bytes]:
    return [json.dumps([name]).encode() for name in MODELS]


@cache
def stored(name: str) -> tuple[str, dict[str, np.ndarray]]:
    with zipfile.ZipFile(io.BytesIO(MODELS[name])) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        arrays = {
            it: np.load(io.BytesIO(archive.read(it))) for it in archive.namelist() if it.endswith(".npy")
        }
    for part in ("time", "values", "outputs"):
        member = manifest["model"]["known"][part]
        arrays[member] = arrays[member][:ROWS]
    manifest["model"] = {key: value for key, value in manifest["model"].items() if key not in UNREAD}
    return json.dumps(manifest), arrays


def mutate(data: bytes, random: Random) -> bytes:
    name, *edits = _parse(data) or [random.choice(list(MODELS))]
    text, arrays = stored(name)
    members = leaves(json.loads(text)["model"])
    near = [it for it in members if edits and list(it[0][:2]) == edits[-1][0][:2]]  # sizes must agree
    staged = [it for it in members if it[0][0] == "stages" and len(it[0]) > 3]
    path, old = random.choice(random.choice([staged, staged, near or staged, members]))
    if isinstance(old, str) and old in arrays:
        how = random.choice(["cell", "cell", "cell", "fill", "shift", "rows", "columns", "type"])
        value = random.choice([*NUMBERS, math.nan, math.inf, *arrays[old].shape])
        edit = [path, how, random.randrange(max(arrays[old].size, 1)), value]
    elif isinstance(old, str) and "reads" in path:  # other widths
        edit = [path, f"{old.partition('[')[0]}[{random.randint(0, 1)}:{random.randint(1, 9)}]"]
    elif isinstance(old, int | float):
        edit = [path, random.choice([*NUMBERS, old + 1, old - 1, 2 * old, -old])]
    else:
        alike = [value for _, value in members if type(value) is type(old) and len(str(value)) < 300]
        edit = [
            path,
            random.choice(
                random.choice([OTHERS, alike or OTHERS, [old[1:], old * 2] if type(old) is list else NUMBERS])
            ),
        ]
    return json.dumps(
        [name, *random.sample(edits, random.randint(0, min(len(edits), MAX_EDITS - 1))), edit]
    ).encode()


def sweep() -> Iterator[bytes]:
    """Every member of every kind of stage, at its edges. Random edits would miss some."""
    done = set()
    for name in MODELS:
        text, arrays = stored(name)
        model = json.loads(text)["model"]
        for path, old in leaves(model):
            kind = model["stages"][path[1]]["kind"] if path[0] == "stages" and path[1:] else ""
            if (place := (kind, *(key for key in path if isinstance(key, str)), len(path))) not in done:
                done.add(place)
                changes = _edges(arrays.get(old, old) if isinstance(old, str) else old)
                yield from (json.dumps([name, [path, *change]]).encode() for change in changes)


def _edges(old: Any) -> list[tuple[Any, ...]]:
    if isinstance(old, np.ndarray):
        sizes = [(how, at, 0) for how in ("rows", "columns") for at in (0, 2, 3)]
        if old.dtype.kind == "f":
            return [*sizes, *(("fill", 0, it) for it in (0, -1, 1e300, math.nan, math.inf))]
        indices = -1, 0, int(old.max(initial=0)) + 1, 2**31 - 1
        return [*sizes, *(("cell", at, it) for at in (0, 1, 2, 3, -1) for it in indices)]
    if isinstance(old, int | float):
        return [(it,) for it in (not old, 0, -1, old + 1, 2**40, 10**400, 1e-300, 1e300)]
    return [
        (it,) for it in (([], old[1:], old * 2) if isinstance(old, list) else ("", "inputs[0]", "inputs"))
    ]


def _parse(data: bytes) -> list[Any] | None:
    try:
        return json.loads(data)
    except ValueError:  # libFuzzer begins with an empty input
        return None


def _changed(array: np.ndarray, how: str, at: int, value: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        number = np.array(float(value)).astype(array.dtype)
        if how in ("rows", "columns"):
            axis = 0 if how == "rows" else -1
            length = [0, 1, array.shape[axis] - 1, array.shape[axis] + 1][at % 4]
            return array.take(range(length), axis, mode="wrap")
        if how == "type":
            return array.astype(["f4", "f8", "i4", "i8", "i1", ">f8"][at % 6])
        array = array.copy()
        array.flat[at if how == "cell" else slice(None)] = (
            array.ravel() + number if how == "shift" else number
        )
        return array


def edited(name: str, edits: list[Any]) -> bytes:
    text, originals = stored(name)
    manifest, arrays = json.loads(text), dict(originals)
    names = {tuple(path): value for path, value in leaves(manifest["model"])}
    for path, *change in edits:
        try:
            if len(change) == 1:
                put(manifest["model"], path, *change)
            else:
                arrays[names[tuple(path)]] = _changed(arrays[names[tuple(path)]], *change)
        except (LookupError, TypeError):  # an earlier edit took the place away
            continue
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        for member, array in arrays.items():
            with archive.open(member, "w") as stream:
                np.save(stream, array)
    return content.getvalue()


def check(data: bytes) -> bool:
    """True if the model loaded, and ran to the end."""
    if not (parsed := _parse(data)):
        return False
    with checked_kernels():
        try:
            model = read_model(edited(parsed[0], parsed[1:]))
            try:
                prove(model)
            except TuyereError as error:
                if "does not give its known answers" not in str(error):
                    raise
            _run(model)
        except TuyereError:
            return False
        except (ValueError, OverflowError) as error:  # where compiled arithmetic gives NaN or infinity
            if str(error) not in ("math domain error", "math range error"):
                raise
            return False
    return True


def _run(model: Model) -> None:
    """Known rows, then wild, bad and absent ones; for a device of the model's and a stranger."""
    known, pipeline = model.known, Pipeline(model)
    row = known.values[-1]
    with np.errstate(all="ignore"):
        values = np.array([row, row * 9, row * -1e300, row + np.inf, row * np.nan, row * 9, row * 0])
    time = known.time[-1] + np.cumsum([1, 1, 1, 1, 1, 4000, 1e6]) * (model.timing.period or 1)
    time = np.clip(time, 0, 4e9)
    devices = [pipeline.admit(known.device), pipeline.admit("stranger")]
    pipeline.run(np.array(devices, np.int32)[[1, 0, 0, 0, 0, 0, 0]], time, values)
    pipeline.tell(0, "lab", time[-1], 1.0)
    pipeline.restore(0, pipeline.checkpoint(0))
    states = pipeline.states(0)
    for baseline in filter(None, (stage.baseline(known.device, states) for stage, _ in states)):
        learnt, trained = baseline.figures()
        baseline.relearn(baseline.signals[:1])
        baseline.adopt(trained | learnt, {}, in_alarm=True)
        baseline.doubts(baseline.signals, ())
        baseline.rows_left()
    pipeline.run(np.zeros(1, np.int32), time[-1:] + 1, values[:1])
    pipeline.rebaseline(0)
    pipeline.run(np.zeros(1, np.int32), time[-1:] + 2, values[:1])
