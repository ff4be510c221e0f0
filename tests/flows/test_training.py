import csv
import io

import numpy as np
import polars as pl
import pytest

from tuyere.engine import load_model
from tuyere.formats.flows import FEATURES
from tuyere_sim.flows import FlowOptions, flow_table
from tuyere_sim.flows.logs import SHAPES
from tuyere_trainer.recipes.intrusion.sample import read_sample
from tuyere_trainer.tables import Roles, TableOptions, read_tables

LABELLED = Roles(required=("label",), text=("label",))


def lab_table(rows=900, seed=0):
    """Runs of one class, as in public sets. `probe` shows in text alone, `dos` in a number that overlaps."""
    random = np.random.default_rng(seed)
    kind = np.repeat(["Benign", "DoS", "Benign", "Probe"], rows // 4)
    rows = len(kind)
    return pl.DataFrame({
        "id": np.arange(rows),
        "peer": [f"10.0.0.{1 + 9 * (each != 'Benign')}" for each in kind],
        "started": 1.7e9 + np.cumsum(random.integers(2, 9, rows)),
        "service": np.where(kind == "Probe", "ssh", random.choice(["http", "dns"], rows)),
        "rate": random.normal(2.5 * (kind == "DoS"), 1),
        "noise": random.random(rows),
        "flagged": (kind != "Benign") * random.integers(1, 4, rows),
        "family": np.where(kind == "Benign", random.choice(["web", "mail"], rows), kind),
        "kind": kind,
    })  # fmt: skip


@pytest.fixture
def train(tuyere, tmp_path):
    def run(table, *flags, label="kind", **how):
        table.write_csv(tmp_path / "train.csv")
        return tuyere(
            "train",
            "intrusion",
            tmp_path / "train.csv",
            "-o",
            tmp_path / "m",
            "--label",
            label,
            *flags,
            **how,
        )

    return run


@pytest.fixture
def replay(tuyere, tmp_path):
    def run(table):
        table.write_csv(tmp_path / "test.csv")
        return pl.DataFrame(
            csv.DictReader(io.StringIO(tuyere("replay", tmp_path / "m", tmp_path / "test.csv").out))
        )

    return run


@pytest.mark.parametrize("method", ["auto", "stack"])
def test_many_classes_are_learnt_without_identifiers_or_second_labels(
    train, replay, tuyere, tmp_path, method
):
    table = lab_table(400)
    table[3, "rate"] = 1e60  # more than single precision holds
    said = train(table, "--method", method).err
    for name in ("id", "peer", "started", "flagged", "family"):
        assert f'Left out "{name}"' in said
    assert 'Took "Benign" as normal' in said
    report = (tmp_path / "m.html").read_text()
    assert all(title in report for title in ("Confusion matrix", "ROC curve", "Feature importance"))

    new = lab_table(seed=1)
    found = replay(new.select("service", "rate", "noise"))
    assert (found["label"] == new["kind"]).mean() > 0.85
    assert found["score"].cast(float).mean() > 0.8
    new.with_columns(pl.col("kind").replace("Probe", "Worm")).write_csv(tmp_path / "new.csv")
    assert "(not in training)" in tuyere("evaluate", tmp_path / "m", tmp_path / "new.csv").out

    odd = replay(pl.DataFrame({"service": ["gopher", "ssh", None], "rate": [0, None, None], "noise": 0.5}))
    assert odd["quality"].to_list() == ["good", "partial", "missing"]
    assert odd["label"][0] and odd["label"][1:].to_list() == ["Probe", ""]


def test_the_budgets_of_false_positives_and_size_are_kept(train, replay, tmp_path):
    def two_classes(seed):
        table = lab_table(3000, seed).filter(pl.col("kind") != "Probe")
        return table.select("rate", "noise", kind=(pl.col("kind") == "DoS").cast(int))

    train(two_classes(0), "--false-positives", "1%", "--size", "10kB")
    assert (tmp_path / "m").stat().st_size <= 10_000
    new = two_classes(1)
    flagged = replay(new)["label"] == "1"
    assert flagged.filter(new["kind"] == 0).mean() < 0.02  # even odds would flag 6%
    assert flagged.filter(new["kind"] == 1).mean() > 0.4


@pytest.mark.slow
def test_the_size_is_kept_however_many_columns_are_left_out(train, tmp_path):
    random = np.random.default_rng(0)
    signals = random.normal(size=(2000, 6))
    constants = [pl.lit(0).alias(random.bytes(8).hex()) for _ in range(900)]
    kind = pl.Series(np.where(np.sin(3 * signals).sum(axis=1) > 0, "normal", "attack"))
    train(pl.DataFrame(signals).with_columns(*constants, kind=kind), "--size", "30kB")
    assert (tmp_path / "m").stat().st_size <= 30_000


def test_flags_overrule_the_guesses_and_a_class_of_one_flow_does_no_harm(train, tmp_path):
    table = lab_table(80).select("flagged", pl.col("kind").replace({"Benign": "b", "DoS": "a", "Probe": "a"}))
    train(pl.concat([table, table[-1].with_columns(kind=pl.lit("c"))]), "--keep", "flagged", "--normal", "a")
    model = load_model(tmp_path / "m")
    assert ([signal.name for signal in model.inputs], model.alarms[0].signals) == (["flagged"], ["b", "c"])


def test_a_second_name_for_normal_flows_is_no_attack(train, tuyere, tmp_path):
    table = lab_table(120).select("rate", pl.col("kind").replace("Probe", "Background"))
    assert 'Took "Benign" and "Background" as normal' in train(table).err
    assert load_model(tmp_path / "m").classes == ["Benign", "DoS"]
    assert "not in training" not in tuyere("evaluate", tmp_path / "m", tmp_path / "train.csv").out


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        (lambda t: t.filter(kind="Benign"), [], "train anomaly"),
        (lambda t: t.head(52), [], "at least 10 normal flows"),
        (lambda t: t.select("id", "kind"), [], "no column but"),
        (lambda t: t.with_columns(kind="noise"), [], "over 64 different values"),
        (lambda t: t, ["--normal", "fine"], "there are Benign, DoS, Probe"),
        (lambda t: t, ["--size", "1kB"], "--size must be over"),
    ],
)
def test_what_cannot_be_learnt_is_refused_with_its_cause(train, change, flags, cause):
    assert cause in train(change(lab_table(200)), *flags, fails=True).err


@pytest.fixture(scope="module")
def flows():
    return flow_table(FlowOptions(duration=600, attacks=1, flows=300)).drop("attack")


def test_sampling_keeps_rare_classes_whole_and_counts_hosts_over_every_flow(flows):
    renamed = flows.rename({"device": "Src IP", "destination": "Dst IP", "destination_port": "Dst Port"})
    whole, few = (read_sample(renamed, TableOptions(), LABELLED, True, 0, rows) for rows in (10**6, 400))
    assert whole.options.device == "Src IP"
    assert few.seen == whole.seen
    kept = dict(flows[few.file_row]["label"].value_counts().iter_rows())
    assert kept["beacon"] == len(flows.filter(label="beacon"))
    assert kept["normal"] == kept["scan"] > 100
    np.testing.assert_array_equal(few.hosts, whole.hosts[few.file_row])
    assert read_sample(renamed.drop("time"), TableOptions(), LABELLED, True, 0).host_columns is None


@pytest.mark.parametrize("shape", [*SHAPES, "spreadsheet"])
def test_a_labelled_log_trains_on_the_same_features_as_a_table(flows, tmp_path, shape):
    header, lines = SHAPES.get(shape, SHAPES["nfdump"])(flows)
    if shape == "spreadsheet":
        pl.read_csv("\n".join(header + lines).encode()).write_csv(
            tmp_path / "log", separator=";", decimal_comma=True
        )
    else:
        (tmp_path / "log").write_text("\n".join(header + lines))
    found, expected = (read_tables(each, TableOptions(), LABELLED) for each in ([tmp_path / "log"], flows))
    assert found.devices == expected.devices
    assert found.clock == ("local" if shape in ("nfdump", "spreadsheet") else "utc")
    np.testing.assert_allclose(found.time, expected.time, rtol=0, atol=1)
    names = [*FEATURES, "label"]
    np.testing.assert_allclose(found.columns(names), expected.columns(names), rtol=0, atol=1e-3)


def test_a_sensor_table_as_wide_as_a_flow_log_is_not_taken_for_one(tmp_path):
    (tmp_path / "wide.csv").write_text("2026-03-10 08:15:00,1,2.5,3.5,4,5,6,7,8,9,10,11,12\n" * 3)
    assert "packets_out" not in read_tables([tmp_path / "wide.csv"]).names
