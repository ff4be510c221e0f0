"""The workstation's signing key."""

import logging
import os
import sys
import tempfile
from argparse import ArgumentParser
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from platformdirs import user_config_path

from tuyere.agent.updates.orders import KEY_PREFIX, PURPOSE, Envelope, Order
from tuyere.errors import TuyereError
from tuyere.files import sync_folder, write_atomic

log = logging.getLogger(__name__)

VARIABLE = "TUYERE_SIGNING_KEY"


def _sudo_uid() -> int:
    """The user's number, or 0. A card is flashed with sudo, and must trust the key that will later push."""
    return int(os.environ.get("SUDO_UID", 0)) if sys.platform == "linux" and not os.getuid() else 0


def _usual_key() -> Path | None:
    with suppress(RuntimeError):  # the user has no home
        folder = Path(f"~{os.environ['SUDO_USER']}/.config/tuyere") if _sudo_uid() else None
        return (folder or user_config_path("tuyere", appauthor=False)).expanduser() / "signing-key.pem"
    return None


def add_key_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--signing-key",
        type=Path,
        default=os.environ.get(VARIABLE) or _usual_key(),
        metavar="FILE",
        help=f"made on first use (default: {VARIABLE}, or one in your configuration folder)",
    )


class Signer:
    def __init__(self, path: Path | None) -> None:
        if not path:
            raise TuyereError("this user has no home folder for a signing key; give --signing-key")
        try:
            if not path.exists():
                _make_key(path)
        except OSError as error:
            raise TuyereError(
                f"cannot make the signing key {path}: {error.strerror}; name another place with --signing-key"
            ) from None
        try:
            key = serialization.load_pem_private_key(path.read_bytes(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise TuyereError(
                f"{path} is not an Ed25519 key in PEM without a passphrase; restore it from your copy"
            )
        self._key = key
        self.public = KEY_PREFIX + key.public_key().public_bytes_raw().hex()

    def sign(self, order: Order) -> bytes:
        body = msgspec.json.encode(order)
        return msgspec.json.encode(Envelope(msgspec.Raw(body), self.public, self._key.sign(PURPOSE + body)))


def _make_key(path: Path) -> None:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    with ExitStack() as stack:
        if _sudo_uid() and path == _usual_key():
            os.seteuid(_sudo_uid())
            stack.callback(os.seteuid, 0)
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=path.parent)), path.name)
        write_atomic(draft, Ed25519PrivateKey.generate().private_bytes(*form), 0o600)
        try:
            with suppress(FileExistsError):  # a flash beside this one may have made it, and be using it
                path.hardlink_to(draft)
        except OSError:  # a file system without links
            draft.replace(path)
    sync_folder(path.parent)
    log.info("Made the signing key %s. Keep a copy: without it, gateways must be flashed again.", path)
