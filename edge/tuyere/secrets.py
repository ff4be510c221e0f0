"""Passwords and tokens come from a file or the environment, and never appear in a message."""

import os
from pathlib import Path

from msgspec import Struct

from tuyere.errors import TuyereError


class Secret(Struct, forbid_unknown_fields=True):
    """In settings: `password = { file = "broker.secret" }` or `password = { env = "BROKER_PASSWORD" }`."""

    file: Path | None = None
    env: str | None = None

    def __post_init__(self) -> None:
        if (self.file is None) == (self.env is None):
            raise ValueError('write { file = "PATH" } or { env = "NAME" }')

    def reveal(self) -> str:
        try:
            text = self.file.read_text("utf-8-sig") if self.file else os.environ.get(self.env or "", "")
        except (OSError, UnicodeError) as error:
            why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise TuyereError(f"cannot read the secret in {self.file}: {why}") from None
        if not text.strip():
            raise TuyereError(f"the secret in {self.file or f'${self.env}'} is empty or not set")
        return text.strip("\r\n")

    def reveal_token(self) -> str:
        """For a secret that travels in an HTTP header."""
        token = self.reveal().strip()
        if not (token.isascii() and token.isprintable()):
            raise TuyereError(f"the token in {self.file or f'${self.env}'} must be one line of plain ASCII")
        return token
