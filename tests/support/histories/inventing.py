"""Makes a history from a seed."""

import math
from random import Random

from support.histories.history import KINDS, TRAINED, TRAINED_PACE, Device, History, Reading, Trouble
from support.simulation.clock import START

GRID = 0.25  # seconds; messages that come together share a turn of the loop, which saves time
WARM_UP = 240.0  # seconds in which a newcomer is left in peace
CALM = 130.0  # seconds at the end, in which nothing new goes wrong
STEPS = (20, 3600, 30 * 86_400)  # by which clocks are wrong


def invent(seed):
    return Inventor(seed).history


class Inventor(Random):
    def __init__(self, seed):
        super().__init__(seed)
        slow = self.chance(0.1)  # then the patience is the default, and readings are up to minutes apart
        pumps = not slow and self.chance(0.4)
        newcomer = pumps and self.chance(0.4)
        self.scale = 6 if slow else 1
        self.first = WARM_UP if newcomer else 10.0
        self.last = self.first + 300 * self.scale
        self.paces = (10, 60, 120, 300) if slow else (GRID, 1, 1, 2, 5, 5, 15)
        self.history = history = History(
            seed,
            self.last + CALM * self.scale,
            None if slow else 90.0,
            {kind: self.choice((0, 5, 20, 45)) * self.scale for kind in KINDS if kind != "pump"},
            {kind: self.choice((0, 0, 0, 10)) for kind in KINDS if kind != "pump"},
        )
        history.devices.append(self.steady("tank-0", 5))  # so that the source is heard
        for number in range(1, 6 if pumps else 10):
            kind = self.choice(("tank", "tank", "cooler", "door", "oven"))
            pace = self.choice(self.paces) if kind in ("tank", "cooler") else None
            history.devices.append(self.troubled(f"{kind}-{number}", pace))
        for name in TRAINED if pumps else ():
            pace = self.choice((TRAINED_PACE, TRAINED_PACE, GRID))
            if name == "pump-0" or self.chance(0.9):
                history.devices.append(self.troubled(name, pace, audible=name == "pump-0"))
        if newcomer:
            history.devices.append(self.newcomer())
        if self.chance(0.15):
            history.devices.append(self.hub())
        self.add_troubles(pumps)
        for device in history.devices:
            if device.kind == "pump" and history.of("kill"):  # see allowances.py
                for reading in device.readings:
                    reading.resent = None

    def chance(self, share):
        return self.random() < share

    def moment(self):
        return on_grid(self.uniform(self.first, self.last))

    def span(self, *lengths):
        start = self.moment()
        return start, on_grid(
            min(start + self.choice(lengths) * self.scale * self.uniform(0.7, 1.3), self.last + 1)
        )

    # What devices measure

    def steady(self, name, pace):
        return self.measuring(Device(name, pace), [])

    def troubled(self, name, pace, audible=False):
        device = Device(name, pace)
        device.split = device.kind == "oven" or (device.kind != "door" and self.chance(0.3))
        device.retains = not device.split and self.chance(0.3)
        lengths = (1, 3, 12, 30, 70, 150)
        faults = [self.span(*lengths) for _ in range(self.choice((0, 1, 2, 3)))]
        if self.chance(0.15):
            faults.append((self.moment(), math.inf))
        self.measuring(device, faults)
        dated = self.chance(0.65)
        settings = self.date(device) if dated else None
        if device.retains and not pace and self.chance(0.5):
            device.story.append("was open before the agent first started")
            stamp = device.readings[0].stamp
            device.readings.insert(0, Reading(-1000.0, KINDS["door"].faulty, stamp and stamp - 1000, -1000.0))
            del device.readings[1]
        if self.chance(0.6) and not audible:
            self.upset(device, dated, settings)
        if self.chance(0.3):
            self.resend(device, settings)
        return device

    def newcomer(self):
        far = self.chance(0.3)
        faults = [] if far else [self.span(12, 70, 300)]
        return self.measuring(Device("pump-far" if far else "pump-new", TRAINED_PACE), faults)

    def hub(self):
        device = self.steady("tank-hub", 5 * self.scale)
        device.twins = 14
        self.lose(device, *self.span(200, 300))
        return device

    def measuring(self, device, faults):
        kind = KINDS[device.kind]
        if device.pace:
            jitter = 0.1 if device.pace >= 5 else 0.0
            phase = on_grid(self.uniform(0, min(device.pace, 5)))
            counts = range(1, int(self.history.length / device.pace))
            times = [phase] + [
                phase + on_grid(device.pace * (n + self.uniform(-jitter, jitter))) for n in counts
            ]
        else:
            edges = [time for fault in faults for time in fault if time < math.inf]
            times = sorted({1.0, *edges, *(self.moment() for _ in range(3))})
        offset = {**TRAINED, "pump-new": 0.3, "pump-far": 25.0}.get(device.name, 0.0)
        sound = kind.sound[0]
        before = {}
        for time in times:
            if self.chance(0.2 if device.pace else 0.7):
                sound = self.choice(kind.sound)
            levels = kind.faulty if any(start <= time < end for start, end in faults) else sound
            if device.pace:
                load = offset + (self.uniform(-1, 1) if device.kind == "pump" else 0)
                values = {
                    it: round(level + load + self.uniform(-0.2, 0.2), 4) for it, level in levels.items()
                }
                device.readings.append(Reading(time, values, published=time))
            else:  # one signal changes at a time
                changes = sorted((level, it) for it, level in levels.items() if before.get(it) != level)
                for n, (level, signal) in enumerate(changes):
                    taken = time + n * GRID / 2
                    device.readings.append(Reading(taken, {signal: level}, published=taken))
            before = levels
        device.story += [f"faulty from {start} to {end}" for start, end in sorted(faults)]
        return device

    # How they date it

    def date(self, device):
        """Gives the moments at which its clock is set, or None if its times show no order."""
        error = self.choice(STEPS) * self.choice((-1, 1))
        start, end = self.span(20, 100, 300)
        clocks = {
            "is right": lambda time: START + time,
            f"is out by {error}": lambda time: START + time * 1.001 + error,
            f"stops at {start}": lambda time: START + min(time, start),
            f"is put right by {-error} at {start}": lambda time: START + time + error * (time < start),
            f"is out by {error} from {start} to {end}": lambda time: (
                START + time + error * (start <= time < end)
            ),
            f"counts from a boot at {start}": lambda time: time - start if time >= start else time + 5000,
        }
        (story,) = self.choices(list(clocks), (5, 2, 1, 1, 1, 1))
        device.story.append(f"its clock {story}")
        for reading in device.readings:
            reading.stamp = clocks[story](reading.taken)
        return (
            None if "stops" in story or "boot" in story else [it for it in (start, end) if str(it) in story]
        )

    # What becomes of it on the way

    def upset(self, device, dated, settings):
        start, end = self.span(10, 40, 120, 200)
        ordered = shows_order(device, settings, start, end)
        ways = ["backlog"] * (dated or bool(device.pace)) + ["overtaken"] * 2 * ordered
        if device.pace:
            ways += ["gap", "dead", "one null", "all null", "garbled"]
        if not ways:
            return
        way = self.choice(ways)
        if way in ("all null", "garbled") and self.chance(0.4):
            start = 0
        device.story.append(f"{way} from {start} to {end}")
        if way in ("gap", "dead"):
            self.lose(device, start, end if way == "gap" else math.inf)
        later = [it for it in device.readings if it.taken >= end]
        for reading in (it for it in device.readings if start <= it.taken < end):
            if way == "backlog":
                reading.published = end
            elif way == "overtaken":
                reading.published = later[1].taken + GRID if device.pace and later[1:] else end
                if later and not device.pace:
                    reading.published = later[0].taken + GRID
            elif way == "garbled":
                reading.garbled = True
            else:
                bad = list(reading.values)[: 1 if way == "one null" else None]
                reading.values = reading.values | dict.fromkeys(bad)

    def lose(self, device, start, end):
        device.readings = [it for it in device.readings if not start <= it.taken < end]

    def resend(self, device, settings):
        start, end = self.span(10, 60, 200)
        if not shows_order(device, settings, start, end):
            return
        device.story.append(f"at {end} it sends again all since {start}")
        for reading in device.readings:
            if start <= reading.taken and reading.published < end:
                reading.resent = end

    # What befalls the gateway

    def add_troubles(self, pumps):
        history = self.history
        add = history.troubles.append
        for _ in range(self.choice((0, 1, 2, 4))):
            start = self.choice((self.moment(), self.eventful_moment()))
            end = min(start + self.choice((1, 1, 10, 60)) * self.scale, self.last + 2)
            kind, detail = self.choice(
                (("stop", None), *(("kill", it) for it in (None, "commit", "acknowledge")))
            )
            if all(end < it.start or it.end < start for it in history.of("stop", "kill")):
                add(Trouble(kind, start, end, detail))
        for kind, share in ("broker outage", 0.4), ("pager outage", 0.25):
            if self.chance(share):
                add(Trouble(kind, *self.span(1, 10, 60, 120)))
        for kind, share, details in (
            ("clock step", 0.25, [step * sign for step in STEPS for sign in (-1, 1)]),
            ("push", 0.6 * pumps, (None, 0, 30)),  # its probation
            ("push", 0.3 * pumps, (None, 0, 30)),
            ("rollback", 0.4 * pumps, (None,)),
        ):
            if self.chance(share):
                start = self.moment()
                add(Trouble(kind, start, start, self.choice(details)))
        if self.chance(0.15):
            start = self.choice((self.first, self.moment()))
            add(Trouble("poison", start, start, self.choice((400, 500))))
        if self.chance(0.1):
            start = max(self.moment(), 100 * self.scale)
            add(Trouble("strays", start, start))
        for kind in "misspelt rule", "absent device":
            if self.chance(0.15):
                add(Trouble(kind, 0, math.inf))

    def eventful_moment(self):
        """Just as a device breaks its rule or mends, or soon after."""
        edges = [self.moment()]
        for device in self.history.devices:
            for before, reading in zip(device.readings, device.readings[1:], strict=False):
                if not device.pace or (
                    any(
                        abs((value or 0) - (before.values[it] or 0)) > 3
                        for it, value in reading.values.items()
                    )
                    and device.kind != "cooler"
                ):
                    edges.append(reading.published)
        edges = [it for it in edges if self.first <= it <= self.last]
        return min(self.choice(edges) + self.choice((0, 0, 2)), self.last)


def shows_order(device, settings, start, end):
    """No agent could put readings back in order whose clock was set among them or their neighbours."""
    before = [it.taken for it in device.readings if it.taken < start][-4:]
    after = [it.taken for it in device.readings if it.taken >= end][:2]
    return settings is not None and not any(
        min([start, *before]) <= it <= max([end, *after]) for it in settings
    )


def on_grid(seconds):
    return round(seconds / GRID) * GRID
