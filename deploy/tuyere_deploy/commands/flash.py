"""Install the agent, its kernels and libraries, models and settings on a gateway that has only Python.

examples:
  tuyere flash pi@boiler-house --config gateway.toml
  tuyere flash pi@boiler-house --model pump.tuyere --broker mqtt://plant --topic 'plant/+/state'
  tuyere flash /media/me/rootfs --config gateway.toml
  tuyere flash gateway.pyz --config gateway.toml --arch aarch64 --python 3.11
  tuyere flash ./gateway --model pump.tuyere

Flashing again is always safe, and keeps the gateway's name and state. It is refused if it leaves out a flag
that the gateway was flashed with. The flags for settings are those of `run`.
"""

import logging
import re
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from tuyere.agent.settings.flags import add_settings_flags, tables_from
from tuyere.errors import TuyereError
from tuyere.text import print_table
from tuyere_deploy import wheels
from tuyere_deploy.bundle import load_bundle
from tuyere_deploy.destinations import ArchiveFile, Destination, LocalFolder, OverSsh, chosen_target
from tuyere_deploy.installer.releases import SETTINGS
from tuyere_deploy.keys import Signer, add_key_flag
from tuyere_deploy.release import Release

log = logging.getLogger(__name__)

HOST = re.compile(r"\d+(\.\d+){3}|[\w.-]+\.(local|lan)|[\w.-]{2,}:.*")  # with no user
STEPS = "copy, verify, try, switch"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "destination",
        metavar="DIR|USER@HOST[:DIR]|FILE.pyz",
        help="a folder or card, a gateway, or an archive",
    )
    add("--config", type=Path, metavar="FILE", help="the gateway's settings")
    add("--arch", metavar="A", help="aarch64 or x86_64, for a gateway that cannot be seen from here")
    add("--python", metavar="3.11", help="the gateway's version, likewise")
    add("--wheels", type=Path, metavar="DIR", help="take libraries from here, and use no network")
    add(
        "--service",
        action=BooleanOptionalAction,
        help="run it under systemd (default: all but a plain folder)",
    )
    add("--replace", action="store_true", help="drop the settings of the last flash that this one lacks")
    add("--no-push", action="store_true", help="do not have the gateway trust this machine's signing key")
    add_key_flag(parser)
    add("--ssh-port", type=int, metavar="N")
    add("--ssh-config", type=Path, metavar="FILE", help="in place of ~/.ssh/config")
    other = parser.add_mutually_exclusive_group().add_argument
    other("--dry-run", action="store_true", help="check the gateway, show the plan, and stop")
    other("--back", action="store_true", help="return to the release before this one")
    other("--fetch-wheels", action="store_true", help="only fill DIR with wheels, for --wheels")
    add_settings_flags(parser)


def main(arguments: Namespace) -> None:
    if arguments.fetch_wheels:
        found = wheels.fetch_all(Path(arguments.destination), chosen_target(arguments.arch, arguments.python))
        log.info("%s has the %d wheels that a flash may need", arguments.destination, len(found))
    elif arguments.back:
        _destination(arguments).go_back()
    else:
        _flash(arguments)


def _destination(arguments: Namespace) -> Destination:
    where = arguments.destination
    service = arguments.service
    if re.match(r"[^/\\]*@", where):
        flags = {"-p": arguments.ssh_port, "-F": arguments.ssh_config}
        options = [word for flag, value in flags.items() if value for word in (flag, str(value))]
        return OverSsh(where, service, options)
    path = Path(where).expanduser()
    if HOST.fullmatch(where) and not path.exists():
        raise TuyereError(f"write a gateway as USER@{where}, or a folder as ./{where}")
    return ArchiveFile(path, service) if path.suffix == ".pyz" else LocalFolder(path, service)


def _flash(arguments: Namespace) -> None:
    bundle = load_bundle(arguments.config, tables_from(arguments))
    destination = _destination(arguments)
    if destination.service and SETTINGS not in bundle.files:
        if arguments.service:
            raise TuyereError("a service needs settings; give --config, or --broker and --topic, or --serial")
        log.warning("With no settings there is no service; --config gives them")
        destination.service = False
    target = destination.target(arguments.arch, arguments.python, bundle.ports)
    if not arguments.no_push:
        bundle.libraries.add("cryptography")
    names = [*wheels.ALWAYS, *sorted(bundle.libraries)]
    if arguments.dry_run:
        plan = [
            ("for", target),
            ("libraries", ", ".join(names)),
            *(("file", name) for name in bundle.files),
            ("trusts", "no key" if arguments.no_push else arguments.signing_key),
            ("service", "tuyere.service, as the user tuyere" if destination.service else "none"),
            ("steps", f"{STEPS}, restart, test health" if destination.service else STEPS),
        ]
        print_table(("to", destination.name), plan)
        return
    log.info("Flashing %s (%s)", destination.name, target)
    libraries = wheels.gather(names, target, arguments.wheels)
    keys = [] if arguments.no_push else [Signer(arguments.signing_key).public]
    destination.install(Release(target, bundle, libraries, keys, arguments.replace))
