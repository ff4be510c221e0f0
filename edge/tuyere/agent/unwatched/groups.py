"""An alarm of the gateway's own that stands for many things. It outlasts a restart with its members."""

import math
from collections.abc import Callable, Collection

from tuyere.agent.settings import GATEWAY
from tuyere.alarms import AlarmBook, Event, Key
from tuyere.engine import Change
from tuyere.store.database import Database

AGAIN = 600.0  # seconds; new members are announced no more often
TOLD = b"told"


class Group:
    """`describe` gives its message, for its members with the unannounced ones first."""

    def __init__(
        self,
        gateway: str,
        name: str,
        book: AlarmBook,
        database: Database,
        describe: Callable[[list[str]], str],
    ) -> None:
        self.key = Key(gateway, GATEWAY, name, None)
        self._book = book
        self._database = database
        self._describe = describe
        self._shelf = f"groups/{name}"
        self.members = {str(member): told == TOLD for member, told in database.items(self._shelf)}
        self._changed = not all(self.members.values()) or self.on != bool(self.members)
        self._since_announced = math.inf

    @property
    def on(self) -> bool:
        return self.key in self._book.standing and self._book.standing[self.key].on

    def add(self, member: str) -> None:
        if member not in self.members:
            self.members[member] = False
            self._database.put(self._shelf, member, b"new", urgent=True)
            self._changed = True

    def discard(self, member: str) -> None:
        if self.members.pop(member, None) is not None:
            self._database.delete(self._shelf, member, urgent=True)
            self._changed = True

    def update(self, outstanding: Collection[str], overdue: Collection[str]) -> None:
        """A member stays for as long as it is outstanding, though its wait begins anew at a restart."""
        for member in [member for member in self.members if member not in outstanding]:
            self.discard(member)
        for member in sorted(overdue - self.members.keys()):
            self.add(member)

    def tick(self, elapsed: float, now: float) -> None:
        self._since_announced += elapsed
        if not self._changed:
            return
        new = [member for member, told in self.members.items() if not told]
        announce = self.members and (not self.on or (new and self._since_announced >= AGAIN))
        if announce or not self.members:
            self._report(False, now)
        if self.members:
            self._report(
                True, now, self._describe([*new, *(it for it, told in self.members.items() if told)])
            )
        if announce:
            self._since_announced = 0.0
            for member in new:
                self.members[member] = True
                self._database.put(self._shelf, member, TOLD)
        self._changed = bool(new and not announce)

    def end_if_empty(self, now: float) -> None:
        """After an operator has excused its members, there is nothing left to acknowledge."""
        if not self.members:
            self._book.act(self.key, Event.REMOVE, now)

    def _report(self, on: bool, now: float, message: str = "") -> None:
        change = Change(self.key.device, self.key.name, None, on, now, "high", message=message)
        self._book.report(GATEWAY, change)
