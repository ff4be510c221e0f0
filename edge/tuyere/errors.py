"""The failures we expect. Anything else is a fault of ours, and ends the process."""


class TuyereError(Exception):
    """Something the user can mend. The message is one line that names the cause and the remedy."""


class ModelError(TuyereError):
    """A model that is damaged, inconsistent or newer than this program."""


class PayloadError(Exception):
    """A message that gives no readings. It is counted under its reason and skipped."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
