"""Text signals, such as a product grade, as plain numbers."""

from collections.abc import Sequence

import numpy as np

from tuyere.stages import Columns, stage_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.tables import Recording


def add_one_hot(
    builder: ModelBuilder, recording: Recording, signals: Sequence[str], reads: Columns, writes: str
) -> tuple[Columns, list[str]]:
    """A text signal becomes a column for each of its states, which is 1 in that state and else 0.

    Gives those columns' names, among which numeric signals keep their place. After them comes one more column
    for each text signal, which is 1 in a state that training never saw, for the interval stage to watch.
    """
    known: list[tuple[str, int, list[float]]] = []  # name, source, codes
    unknown = []
    for j, name in enumerate(signals):
        if words := recording.words.get(name):
            known += [(f"{name} = {word}", j, [code]) for code, word in words.items()]
            unknown.append((name, j, sorted(words)))
        else:
            known.append((name, j, []))
    names, columns, codes = zip(*known, *unknown, strict=True)
    sizes = [len(own) for own in codes]
    unseen = np.repeat([0.0, 1.0], [len(known), len(unknown)])
    spec = stage_spec(
        "encode",
        columns=np.array(columns, np.int32),
        codes=np.concatenate(codes),
        first=np.cumsum([0, *sizes]).astype(np.int32),
        numbers=np.repeat(1 - unseen, sizes),
        unseen=unseen,
        fill=np.full(len(names), np.nan),
        needed=np.zeros(len(signals), np.int8),
    )
    return builder.add(spec, reads, writes=writes), list(names[: len(known)])
