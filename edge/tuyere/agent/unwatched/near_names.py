"""Tells a misspelt signal from another signal.

This is far stricter than `did_you_mean`, since it raises an alarm. Numbers, short words and a word's first
letter must agree, so `temp2`, `vib_y` and `low` are not taken for `temp1`, `vib_x` and `flow`.
"""

import re
from collections.abc import Iterable
from itertools import count

WORD = re.compile(r"[^\W\d_]+|\d+")
LEAST_LETTERS = 4  # of a word that may have a typo


class NearNames:
    def __init__(self, names: Iterable[str]) -> None:
        self._by_letters: dict[str, str] = {}
        self._by_outline: dict[tuple[str, ...], list[tuple[str, list[str]]]] = {}
        for name in sorted(names):
            words = WORD.findall(name.casefold())
            self._by_letters.setdefault("".join(words), name)
            self._by_outline.setdefault(_outline(words), []).append((name, words))

    def meant_by(self, name: str) -> str | None:
        """The name from which this differs only in case, punctuation or one typo."""
        words = WORD.findall(name.casefold())
        if words and (same := self._by_letters.get("".join(words))):
            return same
        for wanted, its_words in self._by_outline.get(_outline(words), ()):
            unlike = [pair for pair in zip(words, its_words, strict=True) if pair[0] != pair[1]]
            if len(unlike) == 1 and _is_typo(*unlike[0]):
                return wanted
        return None


def _outline(words: list[str]) -> tuple[str, ...]:
    return tuple(word if word.isdigit() else word[0] for word in words)


def _is_typo(word: str, wanted: str) -> bool:
    """A letter too many or too few, two swapped, or a wrong one that is not the last, as in `pumpA`."""
    if len(wanted) < LEAST_LETTERS:
        return False
    start = next(n for n in count() if word[n : n + 1] != wanted[n : n + 1])
    one, other = word[start:], wanted[start:]
    swapped = one[:2] == other[1::-1] and one[2:] == other[2:]
    return one[1:] == other or one == other[1:] or swapped or (len(one) > 1 and one[1:] == other[1:])
