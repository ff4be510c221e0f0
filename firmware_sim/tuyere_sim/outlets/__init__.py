"""The ways out, which every simulation and recording shares: CSV, MQTT, a serial line and a Modbus PLC."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

import msgspec
import numpy as np

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.mqtt import topics
from tuyere.times import format_duration
from tuyere_sim.outlets.options import OutletOptions
from tuyere_sim.outlets.outlet import Outlet, usual_gap
from tuyere_sim.outlets.tables import assay_frame, recording_frame, write_csv
from tuyere_sim.simulation import Simulated

log = logging.getLogger(__name__)

__all__ = ["OutletOptions", "elapsed", "open_outlet", "play", "send"]

PROGRESS_EVERY = 10.0  # seconds


def send(simulated: Simulated, options: OutletOptions) -> None:
    """Write the files that the options name, and play to their live outlet."""
    recording = simulated.recording
    assays = simulated.assays
    if options.truth and simulated.truth is None:
        raise TuyereError("there is no separate ground truth here; leave out --truth")
    if (options.lab or options.gateway) and assays is None:
        raise TuyereError("there are no lab assays here; leave out --lab and --gateway")
    if not len(recording):
        raise TuyereError("there are no readings to send")
    if options.truth and simulated.truth is not None:
        write_csv(simulated.truth, options.truth)
    if options.lab and assays:
        write_csv(assay_frame(assays, recording), options.lab)
    if not options.live and simulated.lines is None:
        write_csv(recording_frame(recording), options.csv)
        return
    with open_outlet(simulated, options) as outlet:
        print(outlet.source_settings(), end="", flush=True)
        if options.gateway:
            from tuyere_sim.outlets.mqtt import Publisher

            lab = Publisher(options.lab_broker or options.broker or "")
            outlet.callback(lab.close)
            play(simulated, outlet, options.pace, _reporter(simulated, options.gateway, lab.publish))
            lab.flush()
        else:
            play(simulated, outlet, options.pace if options.live or options.speed else np.inf)
    log.info("Sent %s rows.", f"{len(recording):,}")


def open_outlet(simulated: Simulated, options: OutletOptions) -> Outlet:
    from tuyere_sim.outlets.logs import LogOutlet  # a table needs none of their libraries
    from tuyere_sim.outlets.mqtt import MqttOutlet
    from tuyere_sim.outlets.plc import PlcOutlet
    from tuyere_sim.outlets.serial import SerialOutlet

    recording = simulated.recording
    if simulated.lines is not None:
        return LogOutlet(recording, simulated.header, simulated.lines, options)
    if simulated.labels:
        names = [name for name in recording.names if name not in simulated.labels]
        recording = replace(recording, names=names, values=recording.columns(names))
    if options.broker:
        return MqttOutlet(recording, options.broker, options.topic)
    return SerialOutlet(recording, options) if options.serial else PlcOutlet(recording, options)


def elapsed(times: Floats) -> Floats:
    """Seconds since the first row. Where time steps back, as at a new batch, one usual gap passes."""
    gaps = np.diff(times, prepend=times[:1])
    if (gaps >= 0).all():
        since: Floats = times - times[:1]
        return since
    return np.where(gaps < 0, usual_gap(gaps), gaps).cumsum()


def play(
    simulated: Simulated,
    outlet: Outlet,
    speed: float,
    after: Callable[[int], None] | None = None,
    progress: bool = True,
) -> None:
    """Returns when the far end has every row, or when `outlet.stopping` is set."""
    due = elapsed(simulated.recording.time if simulated.sent is None else simulated.sent) / speed
    outlet.begin()
    start = time.monotonic()
    told = 0.0
    for row in range(len(due)):
        now = time.monotonic() - start
        if outlet.stopping.is_set() or (due[row] > now and outlet.stopping.wait(due[row] - now)):
            return
        if row in simulated.reboots:
            outlet.reboot()
        outlet.send(row)
        if after:
            after(row)
        if progress and now > told + PROGRESS_EVERY:
            told = now
            left = max(due[-1] - now, now * (len(due) / (row + 1) - 1))
            log.info("Sent %s of %s rows; %s left.", f"{row + 1:,}", f"{len(due):,}", format_duration(left))
    outlet.finish()


def _reporter(
    simulated: Simulated, gateway: str, publish: Callable[[str, bytes], None]
) -> Callable[[int], None]:
    """Publishes each assay once the readings have reached the time at which the lab reports it."""
    recording = simulated.recording
    assays = simulated.assays
    told = 0
    assert assays

    def report(row: int) -> None:
        nonlocal told
        now = recording.time[row] if row < len(recording) - 1 else np.inf
        while told < len(assays.value) and assays.reported[told] <= now:
            topic = topics.of_gateway(gateway, "lab", recording.devices[assays.device[told]])
            assay = {"time": float(assays.sampled[told]), "value": float(assays.value[told])}
            publish(topic, msgspec.json.encode(assay))
            told += 1

    return report
