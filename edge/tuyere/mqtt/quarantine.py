"""Finds the topics that make a broker hang up, which is how some refuse a message, and keeps them from it.

Whatever was unanswered when a connection ended is suspect, and is next sent alone. If that ends the
connection too, it is tried again only after the connection has stood idle for a while. A flaky connection
also breaks while it is idle, which clears all suspicion. A topic that fails every trial is barred for a time.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass

from tuyere.backoff import Backoff

TRIALS = 4
IDLE_SECONDS = 1.0
BARRED = Backoff(first=30.0, longest=600.0)
LONGEST_TOPIC = 256  # AWS IoT's limit. Longer topics share one verdict, so that many cost no more than one


@dataclass(slots=True)
class Suspect:
    strikes: int = 0  # times in a row that the broker hung up on it alone
    barred_until: float = 0.0

    @property
    def barred(self) -> bool:
        return time.monotonic() < self.barred_until

    @property
    def idle_first(self) -> float:
        return IDLE_SECONDS if self.strikes else 0.0


class Quarantine:
    def __init__(self) -> None:
        self.suspects: dict[str, Suspect] = {}

    def suspect(self, topic: str) -> Suspect | None:
        return self.suspects.get(_case(topic))

    def acquit(self, topic: str) -> None:
        self.suspects.pop(_case(topic), None)

    def acquit_the_unproven(self) -> None:
        self.suspects = {case: it for case, it in self.suspects.items() if it.strikes >= TRIALS}

    def accuse(self, topics: Collection[str]) -> None:
        for topic in topics:
            self.suspects.setdefault(_case(topic), Suspect())

    def strike(self, suspect: Suspect) -> None:
        suspect.strikes += 1
        if suspect.strikes >= TRIALS:
            suspect.barred_until = time.monotonic() + BARRED.delay(suspect.strikes - TRIALS)


def _case(topic: str) -> str:
    return topic if len(topic) <= LONGEST_TOPIC else ""
