"""A line every few seconds, while a large table is read."""

import logging
import time

log = logging.getLogger(__name__)

INTERVAL = 5.0


class Progress:
    def __init__(self) -> None:
        self._rows, self._due = 0, time.monotonic() + INTERVAL

    def count(self, rows: int) -> None:
        self._rows += rows
        if time.monotonic() > self._due:
            log.info("Reading: %s rows so far.", f"{self._rows:,}")
            self._due = time.monotonic() + INTERVAL
