"""Quality columns, which say in a vendor's own codes which readings are not to be believed."""

import math
from collections.abc import Sequence

import numpy as np

from tuyere.block import Mask, number_of
from tuyere.errors import TuyereError
from tuyere.text import listed
from tuyere_trainer.tables.vocabulary import BAD_QUALITY, GOOD_QUALITY, OPC_GOOD, QUALITY_NAMES, plain

OPC_DA_CODES = frozenset([*range(0, 32, 4), *range(64, 92, 4), 192, 216])
OPC_UA_FLAGGED = 2**30  # and above: uncertain or bad


def sample_code(examples: Sequence[str], distinct: Sequence[str], good_code: str | None) -> str | None:
    """In a wide table, `quality` may as well be a measurement. If it is not: a code that shows its kind."""
    if good_code and any(_is_code(word, good_code) for word in distinct):
        return good_code
    codes = (word for word in distinct if _code(word) == OPC_GOOD[0] or _is_flagged(_code(word)))
    sample = next(codes, None)
    usual = sum(map(_in_words, examples))
    if sample:  # without one, 0 is as likely to be a pump that stands
        usual += sum(_is_flagged(code) or code in OPC_DA_CODES for code in map(_code, examples))
    return (sample or str(OPC_GOOD[0])) if 2 * usual > len(examples) else None


def _is_flagged(code: float) -> bool:
    return OPC_UA_FLAGGED <= abs(code) < 2**32 and code % 2**16 == 0


def _is_code(word: str, stated: str) -> bool:
    return word == stated or _code(word) == _code(stated) < math.inf


def _in_words(word: str) -> bool:
    return math.isinf(number_of(word)) and bool(GOOD_QUALITY.match(word) or BAD_QUALITY.match(word))


def bad_codes(column: str, words: Sequence[str], good_code: str | None) -> Mask:
    """For each distinct cell of a quality column, whether its reading is bad. A blank finds no fault."""
    codes = {word: _code(word) for word in words if word}
    figures = [code for word, code in codes.items() if math.isfinite(code) and not word.isalpha()]
    stated = good_code or QUALITY_NAMES.get(plain(column))
    good = set()
    if stated:
        good = {word for word in codes if _is_code(word, stated)}
    elif any(code in OPC_GOOD for code in figures):
        good = {word for word, code in codes.items() if code in OPC_GOOD}
    elif any(abs(code) >= OPC_UA_FLAGGED for code in figures):
        good = {word for word, code in codes.items() if 0 <= code < OPC_UA_FLAGGED}
    elif figures or not any(not w or GOOD_QUALITY.match(w) or BAD_QUALITY.match(w) for w in words):
        raise TuyereError(
            f'"{column}" holds {listed(codes, 5)}, and historians differ on which is good; '
            f'give --good-code, or --ignore "{column}"'
        )
    bad = [bool(word) and word not in good and not GOOD_QUALITY.match(word) for word in words]
    return np.array(bad, bool)


def _code(word: str) -> float:
    try:
        return float(int(word, 0))
    except (ValueError, OverflowError):
        return number_of(word)
