"""What survives kills, broker restarts, a full disk and damaged files."""

from pathlib import Path

from benchmarks.common import table
from support.drill import CYCLE, DEVICES, FAULT, STEPS_A_SECOND, drill
from support.models import trained_detector

TITLE = "Nothing lost"

KILLS, BROKER_RESTARTS, FULL_DISKS, DAMAGES = 1000, 50, 5, 60


def measure(folder: Path) -> str:
    found = drill(folder, trained_detector(folder), KILLS, BROKER_RESTARTS, FULL_DISKS, DAMAGES)
    rows = [
        ["Faults alarmed", f"{found.alarmed} of {found.faults}"],
        ["Faults that came while the last one's alarm still stood", found.under_an_earlier],
        ["Alarms raised but never delivered", f"{found.lost} of {found.raised}"],
        ["Alarms that changed their id", found.renamed],
        ["Alarms whose changes came out of order, or with one missing", found.out_of_order],
        [
            "Restarts after which an acknowledgement or a shelf was gone",
            f"{found.forgotten} of {found.checks}",
        ],
    ]
    return f"""{table(["", "Count"], rows)}

Method: {DEVICES} simulated devices send {STEPS_A_SECOND} readings a second each ({found.readings:,} in all)
to the default detector, through a Mosquitto with persistence. Eight are faulty for {FAULT} readings in
every {CYCLE}; two are faulty throughout, one acknowledged and one shelved. In random order and at random
moments, the agent gets SIGKILL {KILLS:,} times (and now and then again while it starts), the broker is
restarted {BROKER_RESTARTS} times, and the agent's writes fail for four seconds {FULL_DISKS} times. After
{DAMAGES} of the kills one state file is emptied, halved or zeroed. A subscriber with a persistent session
is the witness. Power cuts were not tried."""
