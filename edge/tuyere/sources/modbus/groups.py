"""Tags that one request reads together."""

from collections.abc import Iterable, Sequence
from itertools import count

from tuyere.modbus.client import Question
from tuyere.modbus.values import ADDRESSES, BIT_TABLES, MOST_BITS, MOST_REGISTERS
from tuyere.sources.modbus.settings import TIME, Tag


class Group:
    def __init__(self, tags: Sequence[Tag]) -> None:
        self.tags = tags
        first = tags[0]
        length = max(tag.end for tag in tags) - first.address
        self.question = Question(first.unit or 0, first.table, first.address, length)
        self.dates = any(tag.name == TIME for tag in tags)
        self.misses = 0  # times in a row that it got no reply
        self.rests_until = 0.0

    def halves(self) -> list["Group"]:
        middle = len(self.tags) // 2
        return [Group(self.tags[:middle]), Group(self.tags[middle:])]


def grouped(tags: Iterable[Tag], gap: int) -> list[Group]:
    """As few requests as the protocol allows, none of which parts a value's registers."""
    runs: list[list[Tag]] = []
    end = 0
    for tag in sorted(tags, key=lambda tag: (tag.unit, tag.table, tag.address)):
        first = runs[-1][0] if runs else None
        most = MOST_BITS if tag.table in BIT_TABLES else MOST_REGISTERS
        alike = first and (first.unit, first.table) == (tag.unit, tag.table)
        if first and alike and tag.address <= end + gap and tag.end - first.address <= most:
            runs[-1].append(tag)
            end = max(end, tag.end)
        else:
            runs.append([tag])
            end = tag.end
    return [Group(run) for run in runs]


def roll_call(like: Question, others: Iterable[Question]) -> Question:
    """A read from the same address whose reply has a size that no other reply has.

    RTU replies don't say which question they answer, but a unit answers in order. So once this one has been
    answered, no late reply is still to come.
    """
    taken = {other.reply_bytes for other in others if (other.unit, other.table) == (like.unit, like.table)}
    step = 8 if like.table in BIT_TABLES else 1
    calls = (like._replace(address=min(like.address, ADDRESSES - n), length=n) for n in count(1, step))
    return next(call for call in calls if call.reply_bytes not in taken)
