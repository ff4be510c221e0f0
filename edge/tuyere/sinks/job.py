"""Work that may block, such as a post or a write, on a thread of its own."""

from collections.abc import Callable
from threading import Event, Thread
from typing import Generic, TypeVar

Outcome = TypeVar("Outcome")


class Job(Generic[Outcome]):
    """Nothing can interrupt a name lookup or a write to a stuck disk, so its sink must watch the time."""

    def __init__(self, work: Callable[[], Outcome], wake: Callable[[], None]) -> None:
        self.ended = Event()
        self._crash: BaseException | None = None
        Thread(target=self._run, args=(work, wake), daemon=True).start()

    def _run(self, work: Callable[[], Outcome], wake: Callable[[], None]) -> None:
        try:
            self._outcome = work()
        except BaseException as error:
            self._crash = error
        self.ended.set()
        wake()

    def outcome(self) -> Outcome:
        """Once it has ended. What it did not expect is raised here, and ends the process."""
        if self._crash:
            raise self._crash
        return self._outcome
