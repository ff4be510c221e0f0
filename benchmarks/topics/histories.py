"""Whether every fault is announced, and nothing else, in random histories of a plant and its gateway."""

import logging
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import table
from support.histories.inventing import invent
from support.histories.playing import play, train_detectors
from support.histories.verdict import judge

TITLE = "Random histories"

SEEDS = range(30_000, 32_000)


def outcome(detectors: list[Path], seed: int) -> tuple[Counter[str], Counter[str], set[str]]:
    """What the history held, the faults that had to be announced, and the kinds of failure."""
    logging.disable()
    history = invent(seed)
    with TemporaryDirectory(dir=detectors[0].parent) as folder:
        demanded, failures = judge(history, play(history, Path(folder), detectors))
    held = Counter(trouble.kind for trouble in history.troubles)
    held["seconds"] = round(history.length)
    held["devices"] = sum(1 + device.twins for device in history.devices)
    held["readings"] = sum(len(device.readings) * (1 + device.twins) for device in history.devices)
    return held, Counter(fault.kind for fault in demanded), {failure.what for failure in failures}


def measure(folder: Path) -> str:
    held: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    failed: dict[str, list[int]] = {}
    with ProcessPoolExecutor() as pool:
        outcomes = pool.map(partial(outcome, train_detectors(folder)), SEEDS, chunksize=10)
        for seed, (its_own, demanded, failures) in zip(SEEDS, outcomes, strict=True):
            held += its_own
            faults += demanded
            for what in failures:
                failed.setdefault(what, []).append(seed)
    passed = len(SEEDS) - len(set().union(*failed.values()))
    by_fault = [[kind, f"{count:,}"] for kind, count in faults.most_common()]
    by_failure = [[what, len(seeds), ", ".join(map(str, seeds))] for what, seeds in sorted(failed.items())]
    return f"""{passed:,} of {len(SEEDS):,} histories pass in every respect.

{table(["Faults that had to be announced", "Count"], by_fault)}

{table(["Failure", "Histories", "Seeds"], by_failure) if failed else "There was no failure."}

These seeds were not used in mending the agent. The failures that were traced in other runs took several
troubles at once, most often a clock that was set during a backlog or a restart, or a poisonous message
during an outage.

Method: the agent's loop, decoder, state, outbox and webhook sink run on a simulated clock, against
stand-ins for the broker and the webhook's server. In {held["seconds"] / 3600:,.0f} simulated hours,
{held["devices"]:,} devices send {held["readings"]:,} readings, with wrong clocks, gaps, backlogs and resends.
The agent is killed {held["kill"]:,} times and stopped {held["stop"]:,} times. It loses its broker
{held["broker outage"]:,} times and a webhook {held["pager outage"]:,} times. Its clock is set
{held["clock step"]:,} times, and it is sent {held["push"]:,} pushes and {held["rollback"]:,} rollbacks.
An oracle that knows only the plant and the manual says which alarms are due and by when, how long each must
stand, and that there may be no other. `tests/support/histories/allowances.py` lists what it lets pass. In
`tests`, `python -m support.histories SEED` shrinks a failure and tells its story."""
