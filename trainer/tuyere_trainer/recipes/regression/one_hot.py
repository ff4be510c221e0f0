"""Text signals, such as a product grade, as plain numbers."""

from collections.abc import Sequence

from tuyere.stages import Columns
from tuyere.stages.flows.encode import Encoding, encode_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.tables import Recording


def add_one_hot(
    builder: ModelBuilder, recording: Recording, signals: Sequence[str], reads: Columns, writes: str
) -> tuple[Columns, list[str]]:
    """A text signal becomes a column for each of its states, which is 1 in that state and else 0.

    Gives those columns' names, among which numeric signals keep their place. After them comes one more column
    for each text signal, which is 1 in a state that training never saw, for the interval stage to watch.
    """
    names = []
    known = []
    unknown = []
    for j, name in enumerate(signals):
        if words := recording.words.get(name):
            names += [f"{name} = {word}" for word in words.values()]
            known += [Encoding(j, {code: 1}, unseen=0) for code in words]
            unknown.append(Encoding(j, dict.fromkeys(words, 0), unseen=1))
        else:
            names.append(name)
            known.append(Encoding(j, {}, unseen=0))
    return builder.add(encode_spec([False] * len(signals), known + unknown), reads, writes=writes), names
