"""Serial ports: a real one, or a pseudo-terminal that stands in for one."""

import os
import select
import sys
import threading
import time
from pathlib import Path

from tuyere.errors import TuyereError
from tuyere.modbus.transports import SerialTransport

if sys.platform != "win32":
    import tty

SETTLE = 0.5  # seconds; a reader empties the port as it opens it


class RealPort(SerialTransport):
    def __init__(self, name: str, baud: int) -> None:
        super().__init__(name, baud)
        self.name = name

    def await_reader(self, stopping: threading.Event) -> None:
        """A wire cannot tell whether anyone listens."""

    def drain(self, stopping: threading.Event) -> None:
        self._port.flush()


class PseudoPort:
    """We hold one end. A program opens the other by `name`, as it would a serial port."""

    def __init__(self, link: Path | None) -> None:
        if sys.platform == "win32":
            raise TuyereError("Windows has no pseudo-terminals; give one port of a null-modem pair")
        self._end, far_end = os.openpty()
        tty.setraw(far_end)
        self._path = os.ttyname(far_end)
        self._link = link
        os.close(far_end)
        if link:
            if link.is_symlink() and str(link.readlink()).startswith(self._path.rstrip("0123456789")):
                link.unlink()
            link.symlink_to(self._path)
        self.name = str(link or self._path)

    def _has_reader(self) -> bool:
        if not select.select([self._end], [], [], 0)[0]:
            return True
        try:
            return bool(os.read(self._end, 1024))
        except OSError:
            return False

    def await_reader(self, stopping: threading.Event) -> None:
        while not self._has_reader() and not stopping.wait(0.05):
            pass
        stopping.wait(SETTLE)

    def drain(self, stopping: threading.Event) -> None:
        """Closing our end throws away whatever has not been read."""
        quiet = 0
        while quiet < 3 and self._has_reader() and not stopping.wait(0.05):
            far_end = os.open(self._path, os.O_RDONLY | os.O_NOCTTY)
            quiet = 0 if select.select([far_end], [], [], 0)[0] else quiet + 1
            os.close(far_end)

    def read(self, timeout: float) -> bytes:
        try:
            return os.read(self._end, 1024) if select.select([self._end], [], [], timeout)[0] else b""
        except OSError:  # nobody has the far end open
            time.sleep(min(timeout, 0.02))
            return b""

    def write(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._end, data) :]

    def close(self) -> None:
        os.close(self._end)
        if self._link:
            self._link.unlink(missing_ok=True)


def open_port(name: str, baud: int, link: Path | None) -> RealPort | PseudoPort:
    try:
        return PseudoPort(link) if name == "pty" else RealPort(name, baud)
    except OSError as error:
        raise TuyereError(f"cannot open {link or name}: {error.strerror or error}") from None
