"""Finds the best terms on which a broker lets us in: MQTT 5 before 3.1.1, and with our will before without.

A broker that is restarting turns us away just as one that dislikes our terms does. So lesser terms are kept
only once the better ones have been turned away both before and after the lesser were first accepted.
"""

from typing import NamedTuple

from tuyere.mqtt.settings import Version


class Terms(NamedTuple):
    version_5: bool
    will: bool


class Negotiation:
    def __init__(self, protocol: Version) -> None:
        versions = {"auto": (True, False), "5": (True,), "3.1.1": (False,)}[protocol]
        self._all = [Terms(version_5, will) for will in (True, False) for version_5 in versions]
        self._accepted: Terms | None = None
        self.start_over()

    def start_over(self) -> None:
        self._untried = list(self._all)
        self._in_doubt = False

    @property
    def terms(self) -> Terms:
        return self._untried[0]

    def turned_away(self, reason: str | None, have_will: bool) -> bool:
        """`reason` is None if the broker only hung up. True if there are other terms to try."""
        version_5 = self.terms.version_5
        rest = [it for it in self._untried[1:] if it.will or have_will]
        if reason == "Unsupported protocol version":
            rest = [it for it in rest if it.version_5 != version_5]
        else:
            self._in_doubt = True
            rest = [it for it in rest if it.version_5 == version_5 or not reason]
        self._untried = rest or self._untried
        return bool(rest)

    def accepted(self) -> bool:
        """False if we should leave, and try the better terms once more."""
        sure = not self._in_doubt or self.terms == self._accepted
        self._accepted = self.terms
        return sure
