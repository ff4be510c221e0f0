"""Plays a history to the simulated gateway."""

import json
import shutil
from functools import partial
from itertools import groupby

from support.anomaly import fleet, noise, recorded, train
from support.histories.history import KINDS, TRAINED, TRAINED_PACE
from support.simulation import Simulation
from tuyere.engine import save_model
from tuyere_trainer.training import add_known_answers

MAX_DEVICES = 40
MODELS = 3
SENDING, BEFALLING = 0, 1  # the order within one instant


def train_detectors(folder):
    """The first is flashed, and the others are pushed. Each has its own record of the same pumps."""
    files = []
    for number in range(MODELS):
        pumps = {}
        for n, (name, offset) in enumerate(TRAINED.items()):
            load = offset + noise(900, [number, n])
            levels = KINDS["pump"].sound[0].items()
            pumps[name] = {it: level + load + 0.2 * noise(900, [number, n, level]) for it, level in levels}
        model = train(fleet(pumps, TRAINED_PACE))
        add_known_answers(model, recorded(pumps["pump-0"]))
        files.append(folder / f"pump-{number}.tuyere")
        save_model(model, files[-1])
    return files


def settings_of(history, model):
    patience = f"stale_after = {history.stale_after}" if history.stale_after else ""
    lines = [f"max_devices = {MAX_DEVICES}"]
    for name, kind in KINDS.items():
        if kind.rule and history.has(name):
            lines += [f"[alarms.{kind.alarm}]", kind.rule, f'devices = ["{name}-*"]']
            lines += [f"on_delay = {history.on_delay[name]}", f"off_delay = {history.off_delay[name]}"]
            if name in ("tank", "cooler"):
                lines.append(patience)
            elif not history.stale_after:  # the history is longer than the default
                lines.append('stale_after = "1d"')
    lines += ["[alarms.empty]", 'signal = "level"', "below = 5", 'devices = ["tank-*"]', patience]
    if history.of("misspelt rule"):
        lines += ["[alarms.full]", 'signal = "levle"', "above = 95", 'devices = ["tank-*"]', patience]
    if history.of("absent device"):
        lines += ["[alarms.cold]", 'signal = "temp"', "below = 0", 'devices = ["silo"]', patience]
    if history.has("pump"):
        lines += ["[models.pump]", f"file = '{model}'"]
    return "\n".join(lines)


def play(history, folder, models):
    """Gives the simulation, once it is over. Each reading then knows when it was `heard`."""
    shutil.rmtree(folder / "state", ignore_errors=True)
    with Simulation(folder, settings_of(history, models[0]), started=False) as plant:
        sent = []
        events = [*_sendings(history, plant, sent), *_troubles(history, plant, models)]
        events += [(0.0, BEFALLING, partial(_first_start, plant))]
        for time, together in groupby(sorted(events, key=lambda it: it[:2]), lambda it: it[0]):
            plant.wait(max(0.0, time - plant.clock.now))
            for *_, event in together:
                event()
        plant.wait(history.length - plant.clock.now)
    for reading, _ in sent:
        reading.heard = []
    for reading, message in sent:
        reading.heard = sorted({*reading.heard, *message.delivered})
    return plant


def _first_start(plant):
    """Until we have subscribed, the broker keeps only what is retained."""
    plant.broker.queue.clear()
    plant.restart()


def _sendings(history, plant, sent):
    def send(device, reading, again):
        parts = [dict([it]) for it in reading.values.items()] if device.split else [reading.values]
        for name in device.name, *(f"{device.name}{n}" for n in range(device.twins)):
            for part in parts:
                payload = json.dumps(part if reading.stamp is None else {"time": reading.stamp, **part})
                payload = payload.replace("}", ".}") if reading.garbled else payload
                message = plant.send_bytes(name, payload.encode(), device.retains and not again)
                if not again:
                    sent.append((reading, message))

    for device in history.devices:
        for reading in device.readings:
            yield reading.published or 1e-3, SENDING, partial(send, device, reading, False)
        for reading in device.readings:
            if reading.resent:
                yield reading.resent, SENDING, partial(send, device, reading, True)


def _troubles(history, plant, models):
    pushed = iter(models[1:])

    def order(trouble):
        if plant.gateway and history.has("pump"):
            if trouble.kind == "push":
                plant.push("pump", next(pushed), trouble.detail)
            else:
                plant.roll_back("pump")

    def poison(status):
        """The next change of a device's alarm is one that the pager will never take."""

        def refusal(change):
            if change["model"] != "gateway" and change["id"] not in plant.pager.taken:
                plant.pager.refusal = lambda other: status if other["id"] == change["id"] else None
                plant.pager.poisonous = change["id"]
                return status
            return None

        plant.pager.refusal = refusal

    def strays():
        for number in range(MAX_DEVICES + 10):
            plant.send(f"tank-stray{number}", temp=70, level=50)

    plant.pager.poisonous = None
    for it in history.troubles:
        begin, end = {
            "stop": (plant.stop, plant.restart),
            "kill": (partial(plant.kill, it.detail), plant.restart),
            "broker outage": [partial(setattr, plant.broker, "reachable", up) for up in (False, True)],
            "pager outage": [partial(setattr, plant.pager, "up", up) for up in (False, True)],
            "clock step": (partial(setattr, plant.clock, "error", it.detail), None),
            "push": (partial(order, it), None),
            "rollback": (partial(order, it), None),
            "poison": (partial(poison, it.detail), None),
            "strays": (strays, None),
        }.get(it.kind, (None, None))
        yield from ((time, BEFALLING, event) for time, event in ((it.start, begin), (it.end, end)) if event)
