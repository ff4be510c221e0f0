"""How we verify a broker or a web server."""

import ssl
from pathlib import Path


def client_context(ca: Path | None) -> ssl.SSLContext:
    """`ca` replaces the system's roots. Raises OSError."""
    context = ssl.create_default_context(cafile=ca)
    # Python 3.13 adds this, which refuses an authority without key usage, as Mosquitto's manual makes it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
