"""What a model said about a recording, as a table with a row for each of the files' rows."""

import numpy as np
import polars as pl

from tuyere import quality
from tuyere.model import Model
from tuyere_trainer.replaying import Replay, last_marked_row
from tuyere_trainer.tables.recording import Recording
from tuyere_trainer.tables.writing import text_column, time_column


def replay_frame(model: Model, recording: Recording, replayed: Replay) -> pl.DataFrame:
    time = np.where(np.isin(recording.file_row, recording.undated), np.nan, recording.time)
    columns = [
        time_column(time, recording.clock),
        text_column("device", recording.devices, recording.device),
        text_column("quality", quality.NAMES, replayed.quality),
    ]
    for name, values in replayed.outputs.items():
        if name == "label" and model.classes:
            columns.append(text_column(name, model.classes, np.nan_to_num(values, nan=-1).astype(np.int64)))
        else:
            columns.append(pl.Series(name, values, nan_to_null=True))
    if model.alarms:
        columns += [pl.Series("alarm", replayed.alarm.astype(np.int8)), _causes(recording, replayed)]
    return pl.DataFrame(columns)[np.argsort(recording.file_row, kind="stable")]


def _causes(recording: Recording, replayed: Replay) -> pl.Series:
    """The signals that each row's standing conditions named when they were raised."""
    standing: dict[str, dict[tuple[str, str | None], list[str]]] = {}
    texts, which = list[str](), np.full(len(recording), -1)
    for change in replayed.changes:
        own = standing.setdefault(change.device, {})
        if change.on:
            own[change.name, change.signal] = [cause.signal for cause in change.causes]
        else:
            own.pop((change.name, change.signal), None)
        which[change.step] = len(texts)
        texts.append("; ".join(dict.fromkeys(signal for signals in own.values() for signal in signals)))
    return text_column("causes", texts, which[last_marked_row(recording, which >= 0)] if texts else which)
