"""What was read and what was decided, in a few lines however wide the table."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from tuyere.text import listed
from tuyere.times import EPOCH, format_duration
from tuyere_trainer.tables.layout import Layout
from tuyere_trainer.tables.recording import Recording
from tuyere_trainer.tables.vocabulary import counted as counted

MAX_NOTES = 12


def describe(recording: Recording) -> list[str]:
    read = f"Read {counted(len(recording), 'row')} of {counted(len(recording.names), 'signal')}"
    if any(recording.devices):
        read += f" from {counted(len(recording.devices), 'device')}"
    if len(recording) and recording.clock != "rows":
        first = recording.time.min()
        last = recording.time.max()
        read += f", over {format_duration(last - first)}"
        if recording.clock != "seconds":
            start, end = (f"{EPOCH + timedelta(seconds=each):%Y-%m-%d %H:%M:%S}" for each in (first, last))
            read += f" from {start} to {end}{' UTC' if recording.clock == 'utc' else ''}"
    reasons = defaultdict(list)
    for name, why in recording.left_out.items():
        reasons[why].append(name)
    left_out = [f"Left out {listed(names, 6)}: {why}." for why, names in reasons.items()]
    return [f"{read}.", *recording.notes, *left_out]


def reading_notes(layouts: Sequence[Layout], recording: Recording) -> list[str]:
    notes = [note for layout in layouts for note in (*_roles(layout, recording), *layout.sheet.notes)]
    notes = list(dict.fromkeys(notes + recording.notes))
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"And {len(notes) - MAX_NOTES} more such notes; inspect each file to see them."]
    if count := len(recording.undated):
        rows = ", ".join(str(row + 1) for row in recording.undated[:3]) + (", ..." if count > 3 else "")
        notes.append(f"The time cannot be read in {counted(count, 'row')} (data row {rows}).")
    return notes


def _roles(layout: Layout, recording: Recording) -> list[str]:
    options = recording.options
    how = {
        "utc": f"in {options.zone} where it has no offset" if options.zone else "in UTC",
        "local": "a local clock (--zone says whose)",
        "seconds": "counting seconds",
        "rows": "",
    }[recording.clock]
    if options.day_first or options.month_first:
        how += ", day first" if options.day_first else ", month first"
    time = f"{listed(layout.times)}, {how}" if layout.times else "none, so rows are a second apart"
    notes = [f"Time: {time}."]
    if layout.device:
        notes.append(f'Device: "{layout.device}".')
    elif options.device:
        notes.append(f'Device: there is no column "{options.device}", so all rows are from one.')
    if layout.tag:
        quality = f', quality in "{layout.quality}"' if layout.quality else ""
        notes.append(f'Tall: names in "{layout.tag}", readings in "{layout.value}"{quality}.')
    if layout.qualities:
        notes.append(f"Quality: {listed(layout.qualities, 6)}.")
    return notes
