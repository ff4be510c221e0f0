"""What earlier versions stored must always open, and give the same results. See `stored/README.md`."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import wait_for
from support.agent import Agent
from support.stored import FOLDER, answer, pipeline_for, stored_cases
from tuyere.engine import Pipeline, load_model, open_model
from tuyere.migration import checkpoint_migration
from tuyere.model.file import encode, fingerprint
from tuyere.quality import WARMING_UP

STORED = Path(__file__).parent / "stored/format-1"
FINGERPRINTS = {
    "anomaly": "59aa8f9ef20e4266", "endpoint": "667a6e5a3cb9eca4", "entropy-knn": "29354867bf5493c6",
    "intrusion": "46f0db6d8e6618eb", "recommender": "5557d8bfad228421", "softsensor": "11129775351b900a",
}  # fmt: skip
MODELS = pytest.mark.parametrize("path", sorted(STORED.glob("*.tuyere")), ids=lambda path: path.stem)
CASES = pytest.mark.parametrize("case", stored_cases(), ids=lambda case: case.name)
TOLERANCE = 1e-6  # the stored outputs have single precision


def first_fingerprint(model):
    return model.former_fingerprint or fingerprint(model)


def outputs(model, parts):
    """The known rows in parts, with each part run by a new pipeline from the last one's checkpoint."""
    known, found, checkpoint = model.known, [], None
    for rows in np.array_split(np.arange(len(known.time)), parts):
        pipeline = Pipeline(model)
        device = pipeline.admit(known.device)
        if checkpoint is not None:
            pipeline.restore(device, checkpoint)
        result = pipeline.run(np.full(len(rows), device, np.int32), known.time[rows], known.values[rows])
        found.append(np.column_stack([pipeline.output(result, name) for name in model.outputs]))
        checkpoint = pipeline.checkpoint(device)
    return np.concatenate(found)


@MODELS
def test_a_model_gives_its_known_answers_whole_or_restarted_again_and_again(path):
    model = load_model(path)
    whole = outputs(model, 1)
    assert np.isfinite(whole).any()
    assert_allclose(outputs(model, 7), whole, rtol=1e-6)


@MODELS
def test_a_model_keeps_the_fingerprint_that_its_checkpoints_are_under(path):
    assert first_fingerprint(load_model(path)) == FINGERPRINTS[path.stem]


def test_a_migrated_model_that_is_saved_again_keeps_the_fingerprint_of_its_later_checkpoints():
    model = load_model(STORED / "anomaly.tuyere")
    assert model.former_fingerprint
    assert fingerprint(open_model(encode(model))) == fingerprint(model)


@MODELS
def test_its_kernels_stay_within_their_arrays(path, interpreted):
    assert load_model(path).outputs  # which ran the known answers, uncompiled


def test_state_keeps_its_alarms_journal_and_undelivered_letters(tmp_path, broker, client):
    shutil.copytree(STORED / "state", tmp_path / "state")
    with Agent(tmp_path, STORED / "gateway.toml", "--broker", broker.url) as agent:
        states = {alarm["device"]: alarm["state"] for alarm in agent.api("alarms") if alarm["name"] == "hot"}
        assert states == {"d0": "active", "d1": "acknowledged"}
        (oldest, *_) = (alarm for alarm in agent.api("journal") if alarm["device"] == "d0")
        assert agent.api(f"occurrence?id={oldest['id']}")["readings"]["values"] == [[1, 2, 99]]
        wait_for(lambda: client.events("alarm", device="d1", state="active"))


def roughly(kept):
    """Equal to any JSON that differs from this only by rounding."""
    if isinstance(kept, dict):
        return {key: roughly(value) for key, value in kept.items()}
    if isinstance(kept, list):
        return [roughly(value) for value in kept]
    if isinstance(kept, float):
        return pytest.approx(kept, rel=TOLERANCE, abs=TOLERANCE)
    return kept


def tried_devices(case, model, start):
    """Those that 0.2.0, under a model without device names, began to warm up at `start` or later.

    It took them for other devices. Now they are judged by the model's one profile.
    """
    if model.known.device or not any(spec.kind == "sensor-checks" for spec in model.stages):
        return []
    warming = np.flatnonzero(case.answers.quality == WARMING_UP)
    devices, first = np.unique(case.rows.device[warming], return_index=True)
    return devices[warming[first] + 1 >= start].tolist()  # a lone one was doubted for two rows


def assert_same(case, model, found, changes, start=0):
    tried = tried_devices(case, model, start)
    same = ~np.isin(case.rows.device[start:], tried)
    where = f"from row {start}"
    assert WARMING_UP not in found.quality[~same], where
    assert_array_equal(found.quality[same], case.answers.quality[start:][same], err_msg=where)
    outputs = case.answers.outputs[start:]
    assert_allclose(found.outputs[same], outputs[same], TOLERANCE, TOLERANCE, err_msg=where)
    if not start:
        assert_array_equal(found.alarm[same], case.answers.alarm[same])
    now, then = ([each for each in side if same[each["row"] - start]] for side in (found.changes, changes))
    assert now == roughly(then), where


@CASES
def test_a_model_says_what_it_said_in_0_2_0(case):
    model = load_model(case.model)
    found = answer(pipeline_for(model, case.rows), case.rows, case.facts)
    assert_same(case, model, found, case.answers.changes)


@CASES
def test_a_model_carries_on_from_each_checkpoint_of_0_2_0(case):
    model = load_model(case.model)
    migrate = checkpoint_migration(model)
    assert case.restarts
    for restart in case.restarts:
        pipeline = pipeline_for(model, case.rows)
        for device, checkpoint in enumerate(restart.checkpoints):
            pipeline.restore(device, migrate(checkpoint))
        found = answer(pipeline, case.rows, case.facts, start=restart.row)
        assert_same(case, model, found, restart.changes, restart.row)


@CASES
def test_a_model_of_0_2_0_keeps_the_fingerprint_that_its_checkpoints_are_under(case):
    assert first_fingerprint(load_model(case.model)) == case.fingerprint


def alarm_changes(events, old_occurrences):
    """Each alarm's changes, in order and without repeats or the random ids of new occurrences."""
    changes = {}
    for event in {event["id"]: event for event in events}.values():
        if event["occurrence"] not in old_occurrences:
            event = event | {"id": None, "occurrence": None}
        changes.setdefault((event["device"], event["model"], event["name"], event["signal"]), []).append(
            event
        )
    return changes


def predictions(events):
    return {(event["model"], event["time"]): event for event in events}


def test_an_agent_carries_on_from_the_state_of_0_2_0(tmp_path, broker, client):
    kept = json.loads(gzip.decompress((FOLDER / "agent/next.json.gz").read_bytes()))
    standing = {alarm["occurrence"]: alarm for alarm in kept["standing"]}
    alarms = alarm_changes(kept["alarms"], standing)
    shutil.copytree(FOLDER / "agent/state", tmp_path / "state")
    with Agent(tmp_path, FOLDER / "agent/gateway.toml", "--broker", broker.url) as agent:
        agent.wait_for_sources()
        assert {alarm["occurrence"]: alarm for alarm in agent.api("alarms")} == standing
        wait_for(lambda: len(client.events("alarm")) >= len(standing))
        sent = 0
        for burst in kept["readings"]:  # the last ends the plant state, so it must not overtake the others
            for reading in burst:
                client.publish(f"plant/{reading.pop('device')}/state", reading)
            sent += len(burst)
            agent.wait_for_rows(sent)
        wait_for(lambda: client.events("alarm", device="tank-2", state="active"))
        wait_for(lambda: len(predictions(client.events("value"))) >= len(kept["values"]))
        wait_for(lambda: client.events("alarm", name="readings-lost"))  # this broker never had its session
    changes = alarm_changes(client.events("alarm"), standing)
    assert [it["state"] for it in changes.pop(("broker", "gateway", "readings-lost", None))] == ["active"]
    assert changes == roughly(alarms)
    assert predictions(client.events("value")) == roughly(predictions(kept["values"]))
