import numpy as np
import pytest

from support.anomaly import noise, pump, raised, recorded, run, train
from tuyere_trainer.recipes.anomaly.labels import label_classes
from tuyere_trainer.recipes.anomaly.performance import f1

ROW = np.arange(2000)
FAULTY = ROW % 200 >= 150


def test_labels_tell_a_fault_from_a_harmless_change():
    def made(seed):
        return {
            "level": noise(2000, seed) + 4 * FAULTY,
            "weather": noise(2000, seed + 1) + 9 * (ROW // 333 % 2),
        }

    model, later = train(made(0) | {"fault": FAULTY}, label="fault"), made(2)
    later["weather"][1000:] += 5
    assert "fault" not in [signal.name for signal in model.inputs]
    assert f1(FAULTY, run(model, later).alarm) > 0.92


def test_labels_find_a_fault_that_no_line_separates():
    def made(seed):
        columns = pump(2000, seed)
        columns["b"] += noise(2000, seed + 50) * FAULTY
        return columns

    model = train(made(0) | {"fault": FAULTY}, label="fault")
    assert model.summary["trials"]["logistic regression on levels"][3] < 0.5
    assert f1(FAULTY, run(model, made(1)).alarm) > 0.85


def test_kinds_of_fault_are_named():
    kind = np.array(["ok", "leak", "blockage"])[FAULTY * (1 + ROW // 200 % 2)]

    def made(seed):
        return {
            "pressure": noise(2000, seed) + 8 * (kind == "blockage") - 8 * (kind == "leak"),
            "oil": noise(2000, seed + 1),
        }

    model = train(made(0) | {"fault": kind}, label="fault")
    replayed = run(model, made(2))
    assert np.mean(np.array(model.classes)[replayed.outputs["label"].astype(int)] == kind) > 0.97
    assert raised(replayed)[0].message.startswith("leak: pressure -")


def test_a_missing_signal_does_not_end_a_labelled_fault():
    columns = {"level": noise(2000) + 10 * FAULTY, "oil": noise(2000, 1)}
    model = train(columns | {"fault": FAULTY}, label="fault")
    columns["level"][160:200] = np.inf
    assert (run(model, columns).outputs["score"][150:200] > 1).all()


def test_a_target_for_false_alarms_overrides_the_best_f1():
    columns = {"level": noise(2000) + 2 * FAULTY, "fault": FAULTY}
    summaries = (train(columns, label="fault", false_alarms=rate).summary for rate in (None, "1/10min"))
    free, bound = (summary["trials"][summary["chosen"]][0] for summary in summaries)
    assert bound <= 2 < free


def test_labels_without_a_fault_give_the_plain_detector():
    model = train(pump(500) | {"fault": np.zeros(500)}, label="fault")
    assert [stage.kind for stage in model.stages] == [stage.kind for stage in train(pump(500)).stages]


def test_one_labelled_event_is_enough():
    once = (ROW > 1700) & (ROW < 1800)
    model = train({"level": noise(2000) + 6 * once, "fault": once}, label="fault")
    assert f1(FAULTY, run(model, {"level": noise(2000, 1) + 6 * FAULTY}).alarm) > 0.85


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([1, 0, 1, 1], [1, 0, 1, 1]),
        (["leak", "OK", "leak"], [1, 0, 1]),
        (["running", "running", "leak"], [0, 0, 1]),
        ([0, np.nan, 1], [0, -1, 1]),
        ([np.nan, 1, np.nan], [0, 1, 0]),
    ],
)
def test_which_label_means_normal(labels, classes):
    assert label_classes(recorded({"fault": labels}), "fault")[0].tolist() == classes


@pytest.mark.parametrize(
    ("labels", "faulty"),
    [
        (["leak", "leak", "running"], [1, 1, 0]),
        (["running"] * 2, [0, 0]),
        (["leak", "leak", "jam"], [1, 1, 1]),
    ],
)
def test_a_label_means_what_it_did_in_training(labels, faulty):
    classes, _ = label_classes(recorded({"fault": labels}), "fault", ["running", "jam", "leak"])
    assert (classes > 0).tolist() == faulty
