"""Recordings, assays and truth as CSV files that `tuyere train` reads without flags."""

from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import polars as pl

from tuyere_sim.simulation import Assays
from tuyere_trainer.tables import Recording
from tuyere_trainer.tables.frames import print_csv, text_column, time_column


def write_csv(frame: pl.DataFrame, path: Path | None) -> None:
    if path is None:
        print_csv(frame)
    else:
        with path.open("w") as file, redirect_stdout(file):
            print_csv(frame)


def recording_frame(recording: Recording) -> pl.DataFrame:
    """A blank is an absent reading, and NaN a bad one."""
    columns = [time_column(recording.time, recording.clock)]
    if any(recording.devices):
        columns.append(text_column("device", recording.devices, recording.device))
    for name, values in zip(recording.names, recording.values.T, strict=True):
        if spelling := recording.words.get(name):
            codes, which = np.unique(values, return_inverse=True)
            words = [spelling.get(code, "" if np.isnan(code) else "NaN") for code in codes.tolist()]
            columns.append(text_column(name, words, which))
        else:
            column = pl.Series(name, values, nan_to_null=True)
            whole = (np.isnan(values) | ((values == values.round()) & (np.abs(values) < 2**52))).all()
            columns.append(column.cast(pl.Int64) if whole else column.replace(np.inf, np.nan))
    return pl.DataFrame(columns)


def assay_frame(assays: Assays, recording: Recording) -> pl.DataFrame:
    """Dated by when each sample was taken."""
    columns = [
        time_column(assays.sampled, recording.clock),
        text_column("device", recording.devices, assays.device),
        pl.Series(assays.name, assays.value),
    ]
    return pl.DataFrame(columns).sort("time")
