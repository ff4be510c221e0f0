"""Kills the agent, restarts its broker, fills its disk and damages its state, while faults come and go."""

import random
import re
import resource
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import count

from support import wait_for
from support.agent import Agent
from support.broker import Client, Mosquitto
from support.models import normal_readings
from tuyere.times import format_time

DEVICES, STEPS_A_SECOND = 10, 20
HELD = {"d0": "acknowledged", "d1": "shelved"}  # these two are faulty throughout
FAULT, CYCLE, SETTLE = 60, 300, 250  # steps; a fault outlasts a restart


@dataclass
class Outcome:
    readings: int
    faults: int
    alarmed: int
    under_an_earlier: int  # faults that came while the alarm of the one before still stood
    raised: int
    lost: int  # printed by the agent, but never heard through the broker
    renamed: int  # faults with more than one occurrence, or ids with more than one meaning
    out_of_order: int
    checks: int  # of the acknowledgement and the shelf, after a restart
    forgotten: int


class Plant(threading.Thread):
    def __init__(self, client):
        super().__init__(daemon=True)
        self.client, self.faults, self.sent, self.stopping = client, [], 0, False
        self.start_time = time.time() - 10**6  # its own clock has a second to a step, like the training data

    def run(self):
        for step in count():
            time.sleep(0 if step < SETTLE else 1 / STEPS_A_SECOND)
            for n, row in enumerate(normal_readings(DEVICES, seed=step).tolist()):
                phase = (step - SETTLE - 25 * n) % CYCLE if step >= SETTLE + 25 * n else CYCLE
                device, when = f"d{n}", self.start_time + step
                held = device in HELD and step >= SETTLE
                row[1] += 25 * (held or phase < FAULT)
                if phase == FAULT - 1 and not held:
                    self.faults.append((device, format_time(when - FAULT), format_time(when)))
                self.client.publish(f"plant/{device}", {"time": when, **dict(zip("abc", row, strict=True))})
                self.sent += 1
            if self.stopping and self.faults:
                return


def held_states(agent):
    return {a["device"]: a for a in agent.api("alarms") if a["name"] == "anomaly" and a["device"] in HELD}


def damage(agent, chance):
    path = chance.choice(sorted(agent.state.glob("*.db")) + sorted(agent.state.glob("*.db-wal")))
    content = path.read_bytes()
    path.write_bytes(chance.choice([b"", content[: len(content) // 2], bytes(len(content))]))


def fill_disk(agent):
    """To the agent, a limit of no bytes on its files is a full disk."""
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (0, unlimited))
    time.sleep(4)
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    time.sleep(2)


def drill(folder, model, kills, broker_restarts, full_disks, damages, seed=0):
    chance, checks, forgotten = random.Random(seed), 0, 0
    blows = ["kill"] * (kills - damages) + ["damage"] * damages + ["broker"] * broker_restarts
    blows += ["disk"] * full_disks
    chance.shuffle(blows)
    with (
        Mosquitto(folder, "persistence true", f"persistence_location {folder}/") as broker,
        Client(broker.port, session="witness") as client,
        Agent(folder, "--model", model, "--broker", broker.url, "--topic", "plant/+") as agent,
    ):
        agent.wait_for_sources()
        (plant := Plant(client)).start()
        wait_for(lambda: len(held_states(agent)) == len(HELD))
        agent.command("acknowledge", occurrence=held_states(agent)["d0"]["id"])
        agent.command("shelve", occurrence=held_states(agent)["d1"]["id"], duration="1d")
        held = held_states(agent)
        assert {device: alarm["state"] for device, alarm in held.items()} == HELD
        for blow in blows:
            time.sleep(chance.uniform(0, 1.2))
            if blow == "broker":
                broker.stop()
                time.sleep(chance.uniform(0, 1))
                broker.start()
            elif blow == "disk":
                fill_disk(agent)
            else:
                agent.kill()
                if blow == "damage":
                    damage(agent, chance)
                elif chance.random() < 0.1:  # and once more, while it starts
                    agent.start(wait=False)
                    time.sleep(chance.uniform(0, 1))
                    agent.kill()
                checks += 1
                forgotten += held_states(agent.start()) != held
        plant.stopping = True
        plant.join()
        newest = {"time": time.time() - 1000, "a": 0}
        client.publish("plant/last", newest)
        wait_for(lambda: agent.api("device?name=last"), 120)
        wait_for(lambda: not agent.metric("outbox"))
        agent.stop()
        client.publish("tuyere/gw/end", {})
        wait_for(lambda: client.events("end"))
    return judge(plant, client.events("alarm"), agent.output, checks, forgotten)


def judge(plant, events, printed, checks, forgotten):
    meanings, orders = defaultdict(set), defaultdict(list)
    for event in events:
        meanings[event["id"]].add((event["device"], event["name"], event["state"], event["time"]))
    for identity in meanings:  # in order of first arrival
        occurrence, number = identity.split("-")
        orders[occurrence].append(int(number))
    raised = {(e["time"], e["device"], e["name"], e["occurrence"]) for e in events if e["state"] == "active"}
    hits = [
        sum(device == whose and name == "anomaly" and start <= when <= end for when, whose, name, _ in raised)
        for device, start, end in plant.faults
    ]
    changes = sorted({(e["time"], e["device"], e["state"]) for e in events if e["name"] == "anomaly"})

    def stood(device, start, end):
        before = [state for when, whose, state in changes if whose == device and when < start]
        during = [when for when, whose, _ in changes if whose == device and start <= when <= end]
        return before[-1:] == ["active"] and not during

    said = set(re.findall(r"^(\S+)  ACTIVE  (\S+)  (\S+)  ", printed, re.MULTILINE))
    return Outcome(
        readings=plant.sent,
        faults=len(hits),
        alarmed=sum(map(bool, hits)),
        under_an_earlier=sum(stood(*fault) for fault in plant.faults),
        raised=len(raised),
        lost=len(said - {each[:3] for each in raised}),
        renamed=sum(count > 1 for count in hits) + sum(len(each) > 1 for each in meanings.values()),
        out_of_order=sum(numbers != list(range(1, len(numbers) + 1)) for numbers in orders.values()),
        checks=checks,
        forgotten=forgotten,
    )
