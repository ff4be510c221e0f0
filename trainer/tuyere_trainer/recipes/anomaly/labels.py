"""What a label column says: which rows are normal, and what kind of fault the others are."""

from collections.abc import Sequence

import numpy as np

from tuyere.block import Indices
from tuyere.errors import TuyereError
from tuyere_trainer.tables import Recording

NORMAL, UNKNOWN = 0, -1
NORMAL_WORDS = {"normal", "ok", "good", "healthy", "none", "no", "nominal", "benign"}
MAX_CLASSES = 32


def label_classes(
    recording: Recording, label: str | None, trained: Sequence[str] = ()
) -> tuple[Indices, list[str]]:
    """Each row's class, and the classes' names.

    Normal is a label of 0, false or a word like `ok`; failing that, a blank if only faults are marked;
    failing that, the commonest label. Any other blank is UNKNOWN. `trained` are the classes that a model
    was trained on, normal first, which mean the same here however common they are.
    Without such a column, every row is normal.
    """
    if label is None or label not in recording.names:
        return np.full(len(recording), NORMAL, np.int32), ["normal"]
    column = recording.column(label)
    spelling = recording.words.get(label, {})
    known = np.isfinite(column)
    codes, which, counts = np.unique(column[known], return_inverse=True, return_counts=True)
    if len(codes) > MAX_CLASSES:
        raise TuyereError(f'"{label}" has {len(codes)} values; a label may have at most {MAX_CLASSES}')
    names = [spelling.get(code, f"{code:g}") for code in codes.tolist()]
    normal = np.array([name.strip().lower() in NORMAL_WORDS or name in trained[:1] for name in names], bool)
    normal |= codes == 0
    counts *= np.array([name not in trained[1:] for name in names], bool)
    blank_is_normal = not normal.any() and (len(codes) < 2 or known.mean() < 0.5 or not counts.any())
    if not normal.any() and not blank_is_normal:
        normal[counts.argmax()] = True
    classes = np.full(len(column), NORMAL if blank_is_normal else UNKNOWN, np.int32)
    classes[known] = np.where(normal, NORMAL, np.cumsum(~normal))[which]
    faults = [name for name, is_normal in zip(names, normal, strict=True) if not is_normal]
    return classes, [names[normal.argmax()] if normal.any() else "normal", *faults]
