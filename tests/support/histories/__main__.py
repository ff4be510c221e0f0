"""`python -m support.histories SEED`, in tests/: shrinks a history that fails, and tells its story."""

import logging
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from support.histories.inventing import invent
from support.histories.playing import play, train_detectors
from support.histories.verdict import judge


def shrunk(history, fails):
    """Without each device, but the one that keeps the source heard, and each trouble that it can spare."""
    for part, spared in ("devices", history.devices[1:]), ("troubles", history.troubles):
        for each in spared:
            smaller = replace(history, **{part: [it for it in getattr(history, part) if it is not each]})
            if fails(smaller):
                history = smaller
    return history


def tell(seed, folder, models):
    def failures(history):
        return judge(history, play(history, folder, models))[1]

    for wanted in dict.fromkeys(it[:2] for it in failures(invent(seed))):
        history = shrunk(
            invent(seed), lambda it, wanted=wanted: wanted in [each[:2] for each in failures(it)]
        )
        plant = play(history, folder, models)
        print(f"\nSeed {seed}", *(it for it in judge(history, plant)[1] if it[:2] == wanted), sep="\n  ")
        print(f"  on {history.on_delay}, off {history.off_delay}, stale_after {history.stale_after}")
        for device in history.devices[1:]:
            print(f"  {replace(device, readings=[])}")
        for trouble in history.troubles:
            print(f"  {trouble}")
        for it in plant.announced:
            print(f"  {it.at:8.2f} {it.device} {it.name} {it.state} {it.time} {it.message[:70]}")


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        detectors = train_detectors(Path(scratch))
        for number in sys.argv[1:]:
            tell(int(number), Path(scratch), detectors)
