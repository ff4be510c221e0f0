"""The paper's comparison of classifiers on entropy segments, in time order and shuffled."""

from pathlib import Path

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.common import data, table
from tuyere.stages.predictors.neighbours import METRICS
from tuyere_trainer.published.entropy_knn import LENGTH, MAJORITY, VOTE, Scores, Segments, fit_classifier
from tuyere_trainer.recipes import recipe_for
from tuyere_trainer.recipes.anomaly.entropy_knn import SCORE_TITLES
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.predictors import apply
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import TableOptions

TITLE = "Entropy segments and nearest neighbours"
LABEL = "motion_code"
START_UP = 44  # rows that the data set's own script drops
RIVALS = {  # with the accuracy that the paper gives
    "SVM": (make_pipeline(StandardScaler(), SVC()), "75.19"),
    "Boosting": (AdaBoostClassifier(n_estimators=30, random_state=0), "72"),
    "Bagging": (BaggingClassifier(n_estimators=30, random_state=0), "56"),
    "Random subspace": (
        BaggingClassifier(KNeighborsClassifier(1), 30, max_features=0.5, bootstrap=False, random_state=0),
        "72",
    ),
}


def verdicts(segments, train):
    """What each classifier says of the segments that it did not learn from."""
    asked, truth = segments.entropy, segments.level > 0
    for metric in METRICS:
        classifier = fit_classifier(segments, np.flatnonzero(train), metric)
        yield f"KNN, {metric}", apply(classifier, asked)[:, VOTE] > MAJORITY
    for name, (rival, _) in RIVALS.items():
        yield name, rival.fit(asked[train], truth[train]).predict(asked)
    yield "Never alarm", np.zeros(len(truth), bool)
    yield "Always alarm", np.ones(len(truth), bool)


def rounded(found):
    return [f"{found[0]:.2f}", *(f"{each:.1f}" for each in found[1:])]


def measure(folder: Path) -> str:
    recipe, labelled = recipe_for("anomaly"), AnomalyOptions(method="entropy-knn", label=LABEL)
    recording = recipe.read([data("umich_rss/rss.csv")], TableOptions(time="t_s"), labelled)
    recording = recording.rows(slice(START_UP, None))
    half, motion = len(recording) // 2, recording.column(LABEL) == 1
    model = recipe.fit(recording.rows(slice(half)), labelled)
    chosen = model.summary["metric"]
    features = next(stage for stage in model.stages if stage.kind == "neighbours").reads[0]
    replayed = replay(model, recording, [features])

    row = np.arange(LENGTH - 1, len(recording))
    level = np.convolve(motion, np.ones(LENGTH, int), "valid")
    segments = Segments(LENGTH, recording.device[row], replayed.kept[features][row], level)
    truth, earlier, later = level > 0, row < half, row >= half + LENGTH - 1
    drawn = np.isin(row, train_test_split(row, test_size=0.5, random_state=0)[0])
    shuffled = {name: Scores.of(truth[~drawn], alarm[~drawn]) for name, alarm in verdicts(segments, drawn)}
    paper = {name: claim for name, (_, claim) in RIVALS.items()} | {f"KNN, {chosen}": "77.74; 89.85"}
    by_segment = [
        [
            f"{name} (chosen)" if name == f"KNN, {chosen}" else name,
            *rounded(Scores.of(truth[later], alarm[later])),
            *rounded(shuffled[name])[:2],
            paper.get(name),
        ]
        for name, alarm in verdicts(segments, earlier)
    ]

    auto = recipe.fit(recording.rows(slice(half)), AnomalyOptions(label=LABEL))
    alarms = {
        "`--method entropy-knn --label`": replayed.alarm,
        "`--method auto --label`": replay(auto, recording).alarm,
        "Never alarm": np.zeros(len(recording), bool),
    }
    by_row = [[name, *rounded(Scores.of(motion[half:], alarm[half:]))] for name, alarm in alarms.items()]
    columns = ["Classifier", *SCORE_TITLES, "Shuffled: F1", "Shuffled: accuracy %", "Paper: accuracy %"]
    return f"""
Signal strength on 182 links between 14 motes, while people walk in and out. The data and its camera labels
are by Neal Patwari and Alfred Hero, University of Michigan (CRAWDAD umich/rss, DOI 10.15783/C7R30H).
The first {half:,} rows train and the rest test.
Every row ends a segment of {LENGTH} readings, which is anomalous if any of
its rows is labelled as motion. The metric marked as chosen won cross-validation within the training half.

{table(columns, by_segment)}

The first four figures are in time order, on segments that share no reading with training. "Shuffled" deals
the same overlapping segments at random into two halves, so that nearly every test segment has a near twin in
training: it measures that leak, not detection. The paper is Yadav and Ahamad, IJEECS 20(3), 2020; its two KNN
figures are for its smaller and its larger set. KNN has 5 neighbours among at most 1,000 references, on the
gateway's kernel. The rivals are scikit-learn's, untuned, with 30 learners to an ensemble.

A user judges an alarm row by row. A segment stays anomalous for {LENGTH} rows after the motion, and
those rows count as false alarms here.
These are the shipped models, through the alarm logic, on the test half:

{table(["Model", *SCORE_TITLES], by_row)}
"""
