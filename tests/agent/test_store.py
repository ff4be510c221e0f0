import sqlite3
import tracemalloc
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuyere.alarms import Alarm, Key, State
from tuyere.errors import TuyereError
from tuyere.sinks.sink import alarm_message
from tuyere.store import journal
from tuyere.store.database import Database
from tuyere.store.outbox import Message, Outbox


class Post:
    def __init__(self, folder, limit=10**8):
        self.database, self.drops = Database(folder), Counter()
        self.outbox = Outbox(self.database, limit, self.drops)
        self.alarms, self.values = (self.outbox.reader("sink", kind) for kind in ("alarms", "values"))

    def add(self, kind, numbers, size=1):
        self.outbox.add(kind, (Message("t", b"%*d" % (size, number)) for number in numbers))
        self.database.commit()

    def crash(self):
        self.database._writes.clear()
        self.database.close()


def deliver(reader, most=10**9):
    taken = []
    while messages := reader.take(most - len(taken)):
        taken += [int(message.payload) for _, message in messages]
        reader.done(messages[-1][0])
    return taken


@given(st.lists(st.sampled_from(["add", "add", "deliver", "tidy", "crash"]), max_size=15))
def test_every_alarm_arrives_at_least_once_and_in_order(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("state")
    post, added, heard = Post(folder), 0, []
    for step in steps:
        if step == "add":
            post.add("alarms", [added := added + 1])
        elif step == "deliver":
            heard += deliver(post.alarms, 1)
        elif step == "tidy":
            post.outbox.tidy(spill=True)
            post.database.commit()
        else:
            post.crash()
            post = Post(folder)
    assert list(dict.fromkeys(heard + deliver(post.alarms))) == list(range(1, added + 1))
    post.crash()


@pytest.mark.slow
def test_with_the_sink_away_memory_stays_flat_and_old_values_go_before_any_alarm(tmp_path):
    post, sizes = Post(tmp_path, limit=5_000_000), []
    tracemalloc.start()
    for thousand in range(200):
        post.add("alarms", [thousand])
        post.add("values", range(1000 * thousand, 1000 * thousand + 1000), size=150)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[100:]) < max(sizes[:100]) + 200_000 < 3_000_000
    assert sum(path.stat().st_size for path in tmp_path.glob("state.db*")) < 8_000_000
    assert deliver(post.alarms) == list(range(200))
    dropped = post.drops["outbox-full-values"]
    assert dropped > 150_000
    assert deliver(post.values) == list(range(dropped, 200_000))


def test_values_that_are_delivered_promptly_are_never_written(tmp_path):
    post = Post(tmp_path)
    before = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    for _ in range(50):
        post.add("values", range(100))
        post.outbox.tidy(spill=True)
        deliver(post.values)
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == before


def test_values_that_wait_survive_a_crash(tmp_path):
    post = Post(tmp_path)
    post.add("values", range(300))
    for _ in range(2):
        post.outbox.tidy(spill=True)
    post.database.commit()
    post.crash()
    assert deliver(Post(tmp_path).values) == list(range(300))


def test_the_journal_is_bounded_and_keeps_the_newest(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_OCCURRENCES", 3)
    database = Database(tmp_path)
    for number in range(5):
        journal.Journal(database).add(Alarm(Key("d", "m", "hot", None), str(number)))
        database.commit()
    assert [alarm.occurrence for alarm in journal.Journal(database).latest(9, skip=0)] == ["4", "3", "2"]
    assert len(list(database.items("journal"))) == 3


def test_state_that_is_in_use_or_from_a_newer_version_is_refused_and_left_alone(tmp_path):
    database = Database(tmp_path)
    with pytest.raises(TuyereError, match="another agent"):
        Database(tmp_path)
    database.close()
    with closing(sqlite3.connect(tmp_path / "state.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(TuyereError, match="newer tuyere"):
        Database(tmp_path)
    assert not list(tmp_path.glob("*damaged*"))


def test_what_waits_to_be_written_is_read_with_what_was(tmp_path):
    database = Database(tmp_path)
    for key in (1, 3, "a", "c"):
        database.put("shelf", key, b"old")
    database.commit()
    for key in ("b", 2, "c"):
        database.put("shelf", key, b"newer")
    database.put("other", 0, b"")
    database.delete("shelf", 3)
    pending = list(database.items("shelf")), database.sizes("shelf")
    database.commit()
    assert pending == (list(database.items("shelf")), database.sizes("shelf"))
    assert pending[1] == [(1, 3), (2, 5), ("a", 3), ("b", 5), ("c", 5)]


def change(device, model="limits", name="hot"):
    return alarm_message(Alarm(Key(device, model, name, None), state=State.ACTIVE))


def test_an_alarm_that_a_full_outbox_gives_up_is_named_unless_it_told_of_a_loss(tmp_path):
    outbox = Post(tmp_path, limit=500).outbox  # room for one
    outbox.add("alarms", [change("gw", "gateway", "alarm-lost"), change("kiln")])
    assert (outbox.alarms.waiting, list(outbox.losses)) == (1, [])
    outbox.add("alarms", [change("pump")])
    assert list(outbox.losses) == [
        "hot of kiln (active at 1970-01-01T00:00:00.000Z) was given up: the outbox is full; "
        "2 lost since the start"
    ]


def test_an_alarm_that_cannot_be_read_back_is_one_loss_and_costs_no_other(tmp_path):
    post = Post(tmp_path)
    post.add("alarms", [1, 2, 3])
    post.database.put("alarms", 2, b"\xc1")
    for _ in range(2):
        assert [int(message.payload) for message in post.alarms.waiting()] == [1, 3]
    assert len(post.outbox.losses) == 1


def test_the_loss_of_both_files_is_a_loss_of_alarms(tmp_path):
    Database(tmp_path).close()
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    assert "are lost" in Post(tmp_path).outbox.losses[0]


def test_a_failing_disk_limits_only_what_is_not_yet_on_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tuyere.store.outbox.MEMORY_LIMIT", 2500)
    post = Post(tmp_path)
    post.add("alarms", range(5), size=1000)
    post.database.problem = "full"
    post.outbox.add("alarms", [Message("t", b"%1000d" % 5)] * 2)
    assert (post.outbox.alarms.waiting, len(post.outbox.losses)) == (7, 0)
    post.outbox.add("alarms", [Message("t", b"%1000d" % 5)])
    assert post.outbox.alarms.size < 2500 and post.outbox.losses
