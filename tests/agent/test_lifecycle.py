import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuyere.alarms import AlarmBook, Event, Key, State
from tuyere.engine import Change

KEY = Key("d", "m", "hot", None)


class Desk:
    def __init__(self):
        self.heard, self.kept, self.stopped, self.now = [], {}, False, 0.0
        self.restart()

    def restart(self):
        self.book = AlarmBook("gw", lambda alarm: self.kept.update({alarm.key: alarm}), self.heard.append)
        self.book.suppressor = lambda key: "stopped" if self.stopped else None
        self.book.restore([alarm for alarm in self.kept.values() if alarm.state != State.NORMAL], self.now)

    def do(self, *steps):
        for step in steps:
            self.now += 100 if step == "wait" else 1
            self.book.tick(100 if step == "wait" else 1, self.now)
            if step in ("on", "off"):
                self.book.report("m", Change("d", "hot", None, step == "on", self.now))
            elif step in ("stop", "run"):
                self.stopped = step == "stop"
                self.book.review_suppression(self.now)
            elif step == "restart":
                self.restart()
            elif step != "wait":
                self.book.act(KEY, Event(step), self.now, seconds=60 if step == "shelve" else None)
        return " ".join(alarm.state.removesuffix("-unacknowledged") for alarm in self.heard)


@pytest.mark.parametrize(
    ("steps", "heard"),
    [
        ("on acknowledge off", "active acknowledged normal"),
        ("on off acknowledge", "active cleared normal"),
        ("on on off on", "active cleared active"),
        ("on shelve off on off on wait", "active shelved active"),
        ("on shelve off wait", "active shelved normal"),
        ("on shelve restart acknowledge unshelve", "active shelved active"),
        ("on acknowledge restart on off", "active acknowledged normal"),
        ("stop on off on run", "suppressed normal suppressed active"),
        ("on stop off run", "active suppressed normal"),
        ("on off stop run acknowledge", "active cleared normal"),
        ("on shelve stop wait run", "active shelved suppressed active"),
    ],
)
def test_transitions(steps, heard):
    assert Desk().do(*steps.split()) == heard


STEPS = ["on", "off", "acknowledge", "shelve", "unshelve", "stop", "run", "wait", "restart"]


@given(st.lists(st.sampled_from(STEPS), max_size=30))
def test_a_condition_that_holds_is_never_hidden_for_good_and_ids_are_unique_and_repeatable(steps):
    desk, again = Desk(), Desk()
    for each in (desk, again):
        each.do(*steps, "on", "run", "wait")
    assert desk.book.standing[KEY].state in (State.ACTIVE, State.ACKNOWLEDGED)
    ids = [alarm.id for alarm in desk.heard]
    assert ids == [alarm.id for alarm in again.heard]
    assert len(set(ids)) == len(ids)


def test_a_shelf_does_not_last_longer_because_the_clock_fell_back():
    desk = Desk()
    desk.do("on", "shelve")
    desk.now = -1e9
    assert desk.do("restart", "wait") == "active shelved active"
