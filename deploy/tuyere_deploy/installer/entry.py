"""Where Python enters a release, as its `__main__`. An old Python must be able to read this file."""

import fcntl
import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

HELP = """On a flashed gateway:
  tuyere start             run the flashed settings in the foreground
  tuyere gateway ACTION    status, back to the release before, or enable as a service
"""


def main() -> Any:
    release = Path(__file__).absolute().parent
    words = sys.argv[1:]
    if sys.version_info < (3, 11):  # noqa: UP036
        return "tuyere: this is Python {}.{}, and a gateway needs 3.11 or later".format(*sys.version_info)
    sys.path.insert(0, str(release / "lib"))
    with suppress(OSError):  # a flash removes no release that is in use
        if words[:2] != ["gateway", "status"]:
            fcntl.flock(os.open(release, os.O_RDONLY), fcntl.LOCK_SH)
    if release.is_file() or words[:1] == ["gateway"]:
        sys.dont_write_bytecode = True  # a power cut could leave half of it, and no way back
        return import_module("installer.cli").main(release, words if release.is_file() else words[1:])
    os.environ.update(TUYERE_RELEASE=str(release), TUYERE_KERNELS=str(release / "libtuyere_kernels.so"))
    if words[:1] == ["selftest"]:
        return import_module("selftest").main(release, *words[1:])
    if words[:1] == ["start"]:
        words = ["run", str(release / "settings/gateway.toml"), *words[1:]]
    if words in ([], ["-h"], ["--help"]):
        print(HELP, flush=True)
    return import_module("tuyere.cli").main(words)


if __name__ == "__main__":
    sys.exit(main())
