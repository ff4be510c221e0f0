"""The libraries that a gateway gets: this workstation's own where they suit it, and otherwise wheels."""

import atexit
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, parse_tag
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from tuyere.errors import TuyereError
from tuyere.kernels.compiler.caching import cache_folder
from tuyere_deploy.target import Target

log = logging.getLogger(__name__)

ALWAYS = ("numpy", "paho-mqtt", "pyserial", "msgspec", "tzdata")
# The rest, and the module whose import tries each on the gateway.
OPTIONAL = {
    "asyncua": "tuyere.sources.opcua.connection",
    "cryptography": "cryptography.hazmat.primitives.asymmetric.ed25519",
    "onnxruntime": "onnxruntime",
    "protobuf": "tuyere.formats.sparkplug.wire",
    "pymodbus": "tuyere.modbus.client",
}
PIP_FLAGS = "-q --disable-pip-version-check --retries=2 --no-deps --only-binary=:all: --implementation=cp"
UNUSED = re.compile(
    r"(^|/)(__pycache__|tests)/|\.(py[ci]|pxd|pyx|[ach])$|^\.\.|^[^/]*\.data/"
    r"|^numpy/(f2py|distutils|_core/include)/|^onnxruntime/(transformers|quantization|tools|datasets)/"
    r"|\.dist-info/(RECORD|INSTALLER|REQUESTED|direct_url\.json|uv_\w+\.json)$"
)


@dataclass(frozen=True)
class Library:
    name: str
    version: str
    tags: frozenset[Tag]
    distribution: metadata.Distribution  # installed here, or inside a wheel

    def files(self) -> Iterator[tuple[str, bytes]]:
        for file in self.distribution.files or ():
            if not UNUSED.search(file.as_posix()):
                yield file.as_posix(), file.read_binary()

    def suits(self, wanted: Requirement, target: Target) -> bool:
        """A pure wheel's tags fit every Python, even those that cannot read it."""
        if not self.tags & target.tags or not wanted.specifier.contains(self.version, prereleases=True):
            return False
        pythons = SpecifierSet(",".join(self.distribution.metadata.get_all("Requires-Python", [])))
        return target.markers["python_full_version"] in pythons

    @property
    def glibc_minor(self) -> int:
        matches = (re.match(r"manylinux_2_(\d+)", tag.platform) for tag in self.tags)
        return min(int(found[1]) if found else 0 for found in matches)


def gather(names: Iterable[str], target: Target, wheels: Path | None) -> list[Library]:
    """With all that they require. Given a folder of `wheels`, nothing is downloaded."""
    if wheels and not wheels.is_dir():
        raise TuyereError(f"--wheels: there is no folder {wheels}; `tuyere flash --fetch-wheels` fills one")
    return _with_requirements(names, target, wheels or _own_folder(), download=not wheels, installed=True)


def fetch_all(folder: Path, target: Target) -> list[Library]:
    """Every wheel that any flash for this target may need."""
    folder.mkdir(parents=True, exist_ok=True)
    return _with_requirements([*ALWAYS, *OPTIONAL], target, folder, download=True, installed=False)


def _own_folder() -> Path:
    with suppress(OSError):
        folder = cache_folder("wheels")
        if os.access(folder, os.W_OK):
            return folder
    scratch = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, scratch)
    return Path(scratch)


def _with_requirements(
    names: Iterable[str], target: Target, folder: Path, download: bool, installed: bool
) -> list[Library]:
    ours = {canonicalize_name(r.name): r for r in map(Requirement, metadata.requires("tuyere") or ())}
    waiting = [ours.get(canonicalize_name(name)) or Requirement(name) for name in names]
    found: dict[str, Library] = {}
    for wanted in waiting:
        name = canonicalize_name(wanted.name)
        if name not in found:
            found[name] = library = _find(wanted, target, folder, download, installed)
            needs = map(Requirement, library.distribution.requires or ())
            waiting += [need for need in needs if not need.marker or need.marker.evaluate(target.markers)]
    return list(found.values())


def _find(wanted: Requirement, target: Target, folder: Path, download: bool, installed: bool) -> Library:
    own = _installed(wanted.name)
    if installed and own and own.suits(wanted, target):
        return own
    version = own.version if own else None
    wheel = _best_wheel(folder, wanted, version, target)
    if download and not (wheel and version in (None, wheel.version)):
        # Ours, or the nearest before it; but a gateway with a later Python may need a later one.
        failure = _download(wanted.name, wanted.specifier & (f"<={version}" if own else ""), target, folder)
        if failure and own and not wheel:
            failure = _download(wanted.name, wanted.specifier, target, folder)
        if failure and not wheel:
            raise TuyereError(failure)
        wheel = _best_wheel(folder, wanted, version, target)
    if not wheel:
        raise TuyereError(
            f"{folder} has no wheel of {wanted.name}{wanted.specifier} for {target}; with a network, run "
            f"`tuyere flash --fetch-wheels DIR --arch {target.arch} --python {target.python}`"
        )
    if version not in (None, wheel.version):
        log.warning("The gateway gets %s %s, and this machine has %s", wheel.name, wheel.version, version)
    return wheel


def _installed(name: str) -> Library | None:
    try:
        found = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None
    # Without a list of files, as under a system's package manager, it cannot be copied.
    lines = re.findall(r"^Tag: (\S+)", found.read_text("WHEEL") or "", re.MULTILINE) if found.files else []
    return Library(name, found.version, frozenset(tag for line in lines for tag in parse_tag(line)), found)


def _best_wheel(folder: Path, wanted: Requirement, version: str | None, target: Target) -> Library | None:
    wheels = []
    for path in sorted(folder.glob("*.whl")):
        with suppress(InvalidWheelFilename):
            name, found, _, tags = parse_wheel_filename(path.name)
            if name == canonicalize_name(wanted.name) and tags & target.tags:
                wheels.append(Library(wanted.name, str(found), tags, _open_wheel(path)))
    suitable = [wheel for wheel in wheels if wheel.suits(wanted, target)]
    return max(suitable, key=lambda each: (each.version == version, Version(each.version)), default=None)


def _download(name: str, versions: SpecifierSet, target: Target, folder: Path) -> str | None:
    """Gives why it failed."""
    log.info("Fetching %s%s for %s", name, versions, target)
    flags = [*PIP_FLAGS.split(), *(f"--platform={each}" for each in target.platforms)]
    flags.append(f"--python-version={target.markers['python_full_version']}")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # so that no half wheel is ever found
        command = [sys.executable, "-m", "pip", "download", *flags, f"--dest={scratch}", f"{name}{versions}"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            why = done.stderr.strip().rpartition("\n")[2]
            return f"cannot fetch {name}{versions} for {target} ({why}); without a network, give --wheels"
        for wheel in Path(scratch).iterdir():
            wheel.replace(folder / wheel.name)
    return None


def _open_wheel(path: Path) -> metadata.Distribution:
    try:
        members = zipfile.Path(path).iterdir()
    except zipfile.BadZipFile:
        raise TuyereError(f"{path} is damaged or cut short; delete it, and fetch it again") from None
    return metadata.PathDistribution(next(each for each in members if each.name.endswith(".dist-info")))
