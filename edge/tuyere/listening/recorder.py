"""A recording has a line for each reading, so that a field may appear at any time."""

import csv
import io
import os
from datetime import UTC, datetime
from pathlib import Path

from tuyere.errors import TuyereError
from tuyere.files import sync_file
from tuyere.text import cell_text

HEADER = b"time,device,name,value\n"
OTHER_KINDS = (".gz", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")


class Recorder:
    """Adds to a recording that is there, and never touches any other file."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() in OTHER_KINDS:
            raise TuyereError(f"a recording is CSV; name it {path.with_suffix('.csv')}")
        self.path = path
        self.readings = 0
        self._new = not path.exists()
        self._file = path.open("a+b")
        self._text = io.StringIO()
        self._writer = csv.writer(self._text, lineterminator="\n")
        self._file.seek(0)
        if not (start := self._file.read(len(HEADER))):
            self._text.write(HEADER.decode())
        elif start != HEADER:
            self._file.close()
            raise TuyereError(f"{path} is there already, and is not a recording; choose another name")
        else:
            self._file.seek(-1, os.SEEK_END)
            self._text.write("" if self._file.read() == b"\n" else "\n")

    def add(self, time: float, device: str, readings: list[tuple[str, float | str]]) -> None:
        stamp = datetime.fromtimestamp(time, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
        device = _cell(device)
        self._writer.writerows([(stamp, device, _cell(name), _cell(value)) for name, value in readings])
        self.readings += len(readings)

    def flush(self) -> None:
        """Whole lines only, so that the file can be trained on while it grows."""
        if text := self._text.getvalue():
            self._text.seek(0)
            self._text.truncate()
            self._file.write(text.encode())
            self._file.flush()

    def close(self) -> None:
        with self._file:
            self.flush()
            sync_file(self._file)
        if self._new and not self.readings:
            self.path.unlink(missing_ok=True)


def _cell(value: float | str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `train` takes off."""
    if isinstance(value, str):
        return cell_text(value)
    return repr(value).removesuffix(".0") if value == value else "NaN"
