import os
import shutil
from collections import Counter
from contextlib import contextmanager

import pytest

from support import wait_for
from tuyere.sources.file import FileSettings, FileSource
from tuyere.sources.source import Inlet


class Follower:
    def __init__(self, path, bookmark=None, **settings):
        self.inlet = Inlet("log", lambda: None, Counter())
        self.inlet.bookmark = self.bookmark = bookmark
        self.source = FileSource(FileSettings(type="file", path=path, **settings), self.inlet)
        self.lines = []

    def expect(self, *lines):
        def arrived():
            for delivery in self.inlet.take():
                self.lines += delivery.payloads
                self.bookmark = delivery.bookmark
            return len(self.lines) >= len(lines)

        wait_for(arrived, 20)
        assert self.lines == [str(line).encode() for line in lines]
        self.lines = []


@contextmanager
def following(path, bookmark=None, **settings):
    follower = Follower(path, bookmark, **settings)
    follower.source.start()
    try:
        yield follower
    finally:
        follower.source.stop()
    assert follower.inlet.crash is None


def append(path, *lines, end="\n"):
    with path.open("a", newline="", encoding="utf-8") as file:
        file.write("\n".join(map(str, lines)) + end)


@pytest.fixture
def log(tmp_path):
    append(tmp_path / "conn.log", 1, 2)
    return tmp_path / "conn.log"


def test_old_lines_are_skipped_and_half_a_line_waits_for_its_end(log):
    append(log, 3, end="")
    with following(log) as follower:
        append(log, 3, 4, end="")
        follower.expect(33)
        append(log, 4, end="\r\n")
        follower.expect(44)


def test_from_start_reads_a_long_file_whole(log):
    append(log, *range(3, 200_000))
    with following(log, from_start=True) as follower:
        follower.expect(*range(1, 200_000))


@pytest.mark.parametrize(
    ("opening", "header"),
    [
        (["#separator x", "#fields\ta\tb", "1\t2"], ["#separator x", "#fields\ta\tb"]),
        (["\ufefftime,Temp 1", "1,2"], ["time,Temp 1"]),
        (['{"a": "b"}'], []),
        (["pump,21.5"], []),
        (["t:21.5 h:40"], []),
    ],
)
def test_joining_in_the_middle_gives_the_header_but_no_old_reading(tmp_path, opening, header):
    append(path := tmp_path / "log", *opening)
    with following(path) as follower:
        append(path, 7)
        follower.expect(*header, 7)


def test_a_file_that_is_not_there_yet_is_waited_for_and_read_from_its_start(tmp_path):
    with following(path := tmp_path / "later.log") as follower:
        assert "later.log" in wait_for(lambda: follower.inlet.problem)
        append(path, 1, 2)
        follower.expect(1, 2)
        assert follower.inlet.problem is None


def test_after_a_rename_the_old_file_is_read_until_its_writer_moves_on(log):
    with following(log, from_start=True) as follower:
        follower.expect(1, 2)
        old = log.rename(log.with_name("elsewhere"))
        log.touch()
        append(old, 3)
        follower.expect(3)
        append(old, 4)
        append(log, 5)
        follower.expect(4, 5)


def test_a_file_that_is_rewritten_to_a_greater_length_is_read_from_its_start(log):
    with following(log, from_start=True) as follower:
        follower.expect(1, 2)
        log.write_text("7\n8\n9\n")
        follower.expect(7, 8, 9)


def test_a_writer_that_keeps_its_offset_after_a_truncation(log):
    with following(log, from_start=True) as follower:
        follower.expect(1, 2)
        log.write_bytes(b"\0" * 4 + b"3\n")
        follower.expect(3)


@pytest.mark.parametrize("rotate", [None, shutil.move, shutil.copy])
def test_a_restart_loses_and_repeats_nothing_even_across_a_rotation(log, rotate):
    with following(log, from_start=True) as follower:
        follower.expect(1, 2)
    append(log, 3)
    if rotate:
        rotate(log, log.with_name("conn.log.1"))
        log.write_text("")
    append(log, 4, 5, 6)
    with following(log, follower.bookmark, from_start=True) as follower:
        follower.expect(3, 4, 5, 6)


def test_a_restart_reads_every_file_that_was_rotated_meanwhile(log):
    with following(log, from_start=True) as follower:
        follower.expect(1, 2)
    log.rename(log.with_name("conn.log.3"))
    for second, ending in enumerate([".4", ".3", ".2", ".1", ".1.gz", ""], 2):
        append(path := log.with_name(f"conn.log{ending}"), second)
        os.utime(path, (second, second))
    with following(log, follower.bookmark) as follower:
        follower.expect(3, 4, 5, 7)
        assert not follower.inlet.drops


def test_a_rotation_that_hides_unread_lines_is_told_of(log):
    with following(log, from_start=True) as follower:
        follower.expect(1, 2)
        log.write_text("7\n")
        follower.expect(7)
        assert not follower.inlet.losses
    log.write_text("8\n")
    with following(log, follower.bookmark) as follower:
        follower.expect(8)
        assert "may be lost" in follower.inlet.losses[0] and follower.inlet.drops == {"rotated-away": 1}


def test_an_endless_line_is_skipped_and_counted(log):
    with following(log) as follower:
        append(log, "x" * 700_000, 3)
        follower.expect(3)
        assert follower.inlet.drops["too-large"] == 1
