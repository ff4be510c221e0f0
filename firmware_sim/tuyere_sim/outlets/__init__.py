"""The ways out, which every simulation and recording shares: CSV, MQTT, a serial line and a Modbus PLC."""

import logging
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from tuyere.errors import TuyereError
from tuyere.mqtt import topics
from tuyere_sim.outlets.logs import LogOutlet
from tuyere_sim.outlets.mqtt import MqttOutlet, Publisher
from tuyere_sim.outlets.outlet import Cue, Outlet, OutletOptions
from tuyere_sim.outlets.plc import PlcOutlet
from tuyere_sim.outlets.serial import SerialOutlet
from tuyere_sim.simulation import Simulated
from tuyere_trainer.tables import Recording
from tuyere_trainer.tables.frames import print_csv, text_column, time_column

log = logging.getLogger(__name__)


def send(simulated: Simulated, options: OutletOptions) -> None:
    """Write the files that the options name, and play to their live outlet."""
    recording = simulated.recording
    assays = simulated.assays
    if (options.lab or options.gateway) and assays is None:
        raise TuyereError("there are no lab assays here; leave out --lab and --gateway")
    if not len(recording):
        raise TuyereError("there are no readings to send")
    if options.truth:
        if simulated.truth is None:
            raise TuyereError("there is no separate ground truth here; leave out --truth")
        write_csv(simulated.truth, options.truth)
    if options.lab and assays is not None:
        sampled = time_column(assays["time"].to_numpy(), recording.clock)
        write_csv(assays.drop("reported").with_columns(sampled), options.lab)
    if not options.live and not simulated.lines:
        write_csv(recording_frame(recording), options.csv)
        return
    with open_outlet(simulated, options) as outlet:
        print(outlet.source_settings, end="", flush=True)
        if options.gateway and assays is not None:
            lab = Publisher(options.lab_broker or options.broker or "")
            outlet.callback(lab.close)
            outlet.play(_reports(assays, options.gateway, lab))
            lab.flush()
        else:
            outlet.play()
    log.info("Sent %s rows.", f"{len(recording):,}")


def open_outlet(simulated: Simulated, options: OutletOptions) -> Outlet:
    if simulated.lines:
        return LogOutlet(simulated, options)
    if options.broker:
        return MqttOutlet(simulated, options)
    return SerialOutlet(simulated, options) if options.serial else PlcOutlet(simulated, options)


def _reports(assays: pl.DataFrame, gateway: str, lab: Publisher) -> Iterator[Cue]:
    for reported, sampled, device, value in sorted(assays.rows()):
        assay = msgspec.json.encode({"time": sampled, "value": value})
        yield reported, partial(lab.publish, topics.of_gateway(gateway, "lab", device), assay)


def write_csv(frame: pl.DataFrame, path: Path | None) -> None:
    if path is None:
        print_csv(frame)
    else:
        with path.open("w") as file, redirect_stdout(file):
            print_csv(frame)


def recording_frame(recording: Recording) -> pl.DataFrame:
    """A table that `tuyere train` reads without flags. A blank is an absent reading, and NaN a bad one."""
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
