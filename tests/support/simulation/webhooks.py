"""A server for the real webhook sink to post to, with no socket and no thread."""

import json
from types import SimpleNamespace

from tuyere.sinks.posting import Failure


class Server:
    """Stands in for the sink's `Poster`."""

    overdue = False

    def __init__(self, clock):
        self.up = True
        self.refusal = lambda change: None  # the status with which it turns a change away
        self.taken = {}  # each change by its id, with the true time `at` which it first came
        self._clock = clock

    def post(self, payload):
        if not self.up:
            return Failure("cannot reach it: Connection refused")
        change = json.loads(payload)
        if status := self.refusal(change):
            return Failure(f"it answers {status}", True, status)
        self.taken.setdefault(change["id"], SimpleNamespace(**change, at=self._clock.now))
        return None

    def close(self):
        pass


class Job:
    """Stands in for the sink's thread, and has ended as soon as it is made."""

    ended = SimpleNamespace(is_set=lambda: True)

    def __init__(self, work, wake):
        found = work()
        self.outcome = lambda: found
