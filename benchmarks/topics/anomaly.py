"""The default detector on public and made-up records, beside the textbook rules."""

from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import anomaly_cases as cases
from benchmarks.common import data, table
from tuyere_sim.motes import MoteOptions, simulate_motes
from tuyere_trainer.recipes.anomaly.baselines import baseline_alarms
from tuyere_trainer.recipes.anomaly.fleet import widened
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.anomaly.performance import f1
from tuyere_trainer.recipes.anomaly.recipe import AnomalyRecipe
from tuyere_trainer.recipes.anomaly.summary import AnomalySummary
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import TableOptions, read_tables

TITLE = "Anomaly detection"
FACTORS = {"tuyere": 1.0, "tuyere, limits 10% lower": 0.9, "tuyere, limits 10% higher": 1.1}
SEEDS = range(5)


def train(recording, rows, **options):
    return AnomalyRecipe().fit(recording.rows(slice(rows)), AnomalyOptions(**options))


def with_threshold(model, factor):
    """Scales the control limits, as the backtest left them; or with labels, the classifier's threshold."""
    if proof := AnomalySummary.of(model).proof:
        return widened(model, proof.widened * factor)
    first, *others = model.alarms
    return replace(model, alarms=[replace(first, limit=first.limit * factor), *others])


def alarms(recording, first, model=None, **options):
    """Each detector's alarm state in the rows after those that train it. Sensors' alarms count too."""
    model = model or train(recording, first, **options)
    found = {name: replay(with_threshold(model, factor), recording).alarm for name, factor in FACTORS.items()}
    found |= baseline_alarms(AnomalySummary.of(model).baselines, recording)
    return {name: alarm[first:] for name, alarm in found.items()}


def announced_alarms(replayed):
    """Neither drifts, nor news of an alarm that already stands."""
    return [change for change in replayed.changes if change.is_announced and not change.advisory]


def episodes(alarm):
    return np.flatnonzero(np.diff(alarm, prepend=False, append=False)).reshape(-1, 2)


def counted(found):
    return {name: f"{len(episodes(alarm))} / {100 * alarm.mean():.1f}" for name, alarm in found.items()}


def row_by_row(runs):
    """Pools runs, each of which is the truth and the detectors' alarms."""
    truth, found = np.concatenate([truth for truth, _ in runs]), {}
    for name in runs[0][1]:
        alarm = np.concatenate([each[name] for _, each in runs])
        found[name] = f"{f1(truth, alarm):.2f} / {100 * alarm[~truth].mean():.1f}"
    return found


def unlabelled(recording, first, label):
    column = recording.names.index(label)
    bare = cases.recorded(np.delete(recording.values, column, axis=1))
    bare.time[:] = recording.time
    return recording.values[first:, column] == 1, alarms(bare, first)


def skab():
    files = sorted(data("skab").glob("[vo]*/*.csv"))
    options = TableOptions(ignore=("changepoint",))
    return row_by_row([unlabelled(read_tables([file], options), 400, "anomaly") for file in files])


def fault_free():
    recording = read_tables([data("skab/anomaly-free/anomaly-free.csv")], TableOptions())
    return counted(alarms(recording, len(recording) // 2))


def telosb():
    motes = [
        mote
        for hop in ("single", "multi")
        for mote in pl.read_csv(data(f"telosb/{hop}hop.csv")).partition_by("mote_id")
    ]
    recordings = [
        cases.recorded(mote["humidity", "temperature"].to_numpy(), 5, mote["label"]) for mote in motes
    ]
    return row_by_row([unlabelled(recording, 2000, "fault") for recording in recordings])


def nab():
    totals, weeks = defaultdict(lambda: np.zeros(2, int)), 0
    for windows in pl.read_csv(data("nab/windows.csv")).partition_by("file"):
        recording = read_tables([data("nab") / windows["file"][0]], TableOptions())
        time = recording.time[750:]
        start, end = (
            np.array([datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() for text in windows[edge]])
            for edge in ("start", "end")
        )
        weeks += np.ptp(time) / 604_800
        for name, alarm in alarms(recording, 750).items():
            raised = time[episodes(alarm)[:, :1]]
            inside = (start <= raised) & (raised <= end)
            totals[name] += inside.any(axis=0).sum(), (~inside.any(axis=1)).sum()
    return {name: f"{caught} / {false / weeks:.2f}" for name, (caught, false) in totals.items()}


def plant():
    runs, truth = [], np.arange(960) >= 160
    for made in map(cases.Plant, SEEDS):
        model = train(cases.recorded(made.normal(500)), 500)
        for kind in range(cases.PLANT_FAULTS):
            values = made.normal(len(truth))
            values[truth] += made.fault(truth.sum(), kind)
            runs.append((truth, alarms(cases.recorded(values), 0, model)))
    return row_by_row(runs)


def labelled(recording, first, label):
    values, truth = (
        np.delete(recording.values, recording.names.index(label), axis=1),
        recording.column(label) == 1,
    )
    found = alarms(recording, first, label=label)
    rival = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(
        values[:first], truth[:first]
    )
    return truth[first:], found | {"logistic regression": rival.predict(values[first:])}


def michigan():
    recording = read_tables([data("umich_rss/rss.csv")], TableOptions(time="t_s")).rows(slice(44, None))
    return row_by_row([labelled(recording, len(recording) // 2, "motion_code")])


def office():
    made = [cases.recorded(values, 60, inside) for values, inside in map(cases.office, SEEDS)]
    return row_by_row([labelled(recording, 6 * 1440, "fault") for recording in made])


def textbook(width, seeds, rows):
    quiet, held, named = defaultdict(int), defaultdict(list), []
    for chance in map(np.random.default_rng, seeds):
        values, load = cases.shared_load(chance, 5000 + rows, width)
        noises = {
            "heavy": chance.standard_t(5, values.shape),
            "slow": cases.wander(chance, len(values), [0.98] * width),
            "load": values,
        }
        for name, noise in noises.items():
            model = train(cases.recorded(noise), 5000)
            raised = announced_alarms(replay(model, cases.recorded(noise)))
            quiet[name] += sum(change.step >= 5000 for change in raised)
        for name, faulty in cases.sensor_faults(chance, values[-1000:, 0], load[-1000:]).items():
            recent = values[-1200:].copy()
            recent[-1000:, 0] = faulty
            replayed = replay(model, cases.recorded(recent))
            held[name].append(100 * replayed.alarm[-500:].mean())
            named += [change.causes[0].signal == "s0" for change in announced_alarms(replayed)[:1]]
    return [
        width,
        f"{len(seeds) * rows:,}",
        *quiet.values(),
        *map(min, held.values()),
        f"{sum(named)} of {len(named)}",
    ]


def motes():
    week, later = 7 * 86_400, cases.START + 7 * 86_400
    normal = simulate_motes(MoteOptions(motes=20, duration=week, faults=0, start=cases.START)).recording
    model, rows = train(normal, len(normal)), []
    for kind in ("none", "spike", "drift", "stuck", "battery", "walker"):
        faults = {"faults": 0} if kind == "none" else {"faults": 0.5, "only": (kind,)}
        made = simulate_motes(MoteOptions(motes=20, duration=week, start=later, **faults))
        raised = announced_alarms(replay(model, made.recording))
        named, explained = [], set()
        for device, signal, _, start, end in made.truth.iter_rows():
            own = [
                each
                for each in raised
                if each.device == device and start.timestamp() <= each.time <= end.timestamp() + 180
            ]
            named += [each.causes[0].signal == signal for each in own[:1]]
            explained |= set(own)
        rows.append([kind, len(made.truth), len(named), sum(named), len(set(raised) - explained)])
    return table(["Fault", "Events", "Caught", "True signal named first", "Other alarms"], rows)


def side_by_side(found):
    names = dict.fromkeys(name for each in found.values() for name in each)
    return table(
        ["Detector", *found], [[name, *(each.get(name) for each in found.values())] for name in names]
    )


def measure(folder: Path) -> str:
    without = {
        "SKAB": skab(),
        "SKAB, fault-free": fault_free(),
        "TelosB": telosb(),
        "NAB": nab(),
        "Coupled plant": plant(),
    }
    books = [textbook(2, SEEDS, 50_000), textbook(8, SEEDS, 50_000), textbook(200, SEEDS[:2], 20_000)]
    columns = ["Signals", "Quiet rows", "Alarms: heavy tails", "Slow noise", "Shared load"]
    columns += ["% held: step", "Drift", "Stuck", "Noisy", "Broken relation", "True signal first"]
    return f"""
`tuyere train anomaly` with default settings. The first rows train and the rest are replayed. Rows are judged
one by one on the alarm that an operator sees, sensors' alarms included, with no point adjustment. The
baselines are fitted to the same rows, and have no delay or deadband. Records of a year or two are
[below](#anomaly-detection-left-alone-for-years).

**The detector's constants were chosen while looking at SKAB, TelosB, NAB, the Michigan motes and these kinds
of made-up record.** Expect less on other data, and measure with `tuyere evaluate`.

### Without labels

F1 / % of normal rows in alarm. For the fault-free run, alarms / % of rows in alarm. For NAB, failures caught
of 6 / false alarms a week.

{side_by_side(without)}

The first rows train: 400 of each of SKAB's 34 runs and half of its fault-free one (Katser and Kozitsin, 2020;
the best on its leaderboard is 0.78 / 13.6); 2,000 of each of 8 TelosB motes (Suthaharan and others, ISSNIP
2010); 750 of each of two temperature records of the Numenta Anomaly Benchmark. The coupled plant is made up:
five of 52 signals train on 500 rows, and each has 8 runs of 160 normal and 800 faulty rows. With so many
faulty rows, always alarming would score an F1 of 0.91, so read both figures.

### With labels

F1 / % of normal rows in alarm.

{side_by_side({"Michigan motes": michigan(), "Office": office()})}

The Michigan motes (Patwari and Hero, CRAWDAD umich/rss) train on their first half. The office is made up:
five fortnights of a room's climate, labelled with whether anyone is in, of which six days train.

### Textbook cases

5,000 rows train, over several seeds. Alarms are totals on Student's t noise with 5 degrees of freedom, on
autoregressive noise with a memory of 0.98, and on signals that share one load. Each fault is put in one of
the last for 1,000 rows; the figure is the share of its second half in alarm, for the worst seed. When the
relation between only two signals breaks, nothing shows which of them is wrong.

{table(columns, books)}

### Simulated motes

One model for 20 motes of `tuyere sim motes`, trained on one week and replayed on the next. A drift is
no alarm, and counts in no column.

{motes()}
"""
