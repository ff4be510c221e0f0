"""Quality columns, which say in a vendor's own codes which readings are not to be believed."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tuyere.block import number_of
from tuyere.errors import TuyereError
from tuyere_trainer.tables.sheet import listed
from tuyere_trainer.tables.vocabulary import GOOD_QUALITY, OPC_GOOD, POOR_QUALITY, QUALITY_NAMES, plain

OPC_UA_FLAGGED = 2**30  # and above: uncertain or bad


def looks_like_quality(examples: Sequence[str]) -> bool:
    """For a wide table, where a column called `quality` may as well be a measurement."""
    known = [word for word in examples if _in_words(word) or number_of(word) == OPC_GOOD[0]]
    return bool(known) and 2 * (len(known) + examples.count("0")) > len(examples)


def _in_words(word: str) -> bool:
    return math.isinf(number_of(word)) and bool(GOOD_QUALITY.match(word) or POOR_QUALITY.match(word))


def poor_codes(column: str, words: Sequence[str], good_code: str | None) -> NDArray[np.bool_]:
    """For each distinct cell of a quality column, whether its reading is bad. A blank finds no fault."""
    codes = {word: _code(word) for word in words if word}
    figures = [code for word, code in codes.items() if math.isfinite(code) and not word.isalpha()]
    stated, good = good_code or QUALITY_NAMES.get(plain(column)), set()
    if stated:
        good = {word for word, code in codes.items() if word == stated or code == _code(stated) < math.inf}
    elif any(code in OPC_GOOD for code in figures):
        good = {word for word, code in codes.items() if code in OPC_GOOD}
    elif any(abs(code) >= OPC_UA_FLAGGED for code in figures):
        good = {word for word, code in codes.items() if 0 <= code < OPC_UA_FLAGGED}
    elif figures or not any(not w or GOOD_QUALITY.match(w) or POOR_QUALITY.match(w) for w in words):
        raise TuyereError(
            f'"{column}" holds {listed(codes, 5)}, and historians differ on which is good; '
            f'give --good-code, or --ignore "{column}"'
        )
    return np.array(
        [bool(word) and word not in good and not GOOD_QUALITY.match(word) for word in words], bool
    )


def _code(word: str) -> float:
    try:
        return int(word, 0)
    except ValueError:
        return number_of(word)
