"""Travels in a release, and tries it before the switch. The last line printed names what was being tried."""

import compileall
import json
import os
from importlib import import_module
from pathlib import Path

ALWAYS = ("numpy", "numpy.ma", "tuyere.cli", "tuyere.commands.run")
SERIAL = ("serial", "serial.urlhandler.protocol_socket")


def main(release: Path, part: str) -> str | None:
    """Gives what is wrong."""
    about = json.loads((release / "release.json").read_bytes())
    if part == "imports":
        _import_all(release, about["modules"])
        return None
    from tuyere.errors import TuyereError

    try:
        _try_models(release)
    except TuyereError as error:
        return str(error)
    print("reaching its files", flush=True)
    for path in about["reads"]:
        try:
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        except FileNotFoundError:  # it may come later
            pass
        except PermissionError:
            return (
                f"the agent's user may not read {path}; give it a group that may: `usermod -aG GROUP tuyere`"
            )
    for folder in about["writes"]:
        if not os.access(folder, os.W_OK):
            return f"the agent's user may not write in {folder}; make that folder, and give it to the user"
    return None


def _import_all(release: Path, modules: list[str]) -> None:
    """This also leaves bytecode, which the service may not write, of just what is used."""
    for module in (*ALWAYS, *SERIAL, *modules):
        print(f"importing {module}", flush=True)
        import_module(module)
    compileall.compile_dir(release / "lib/tuyere", quiet=2)


def _try_models(release: Path) -> None:
    from tuyere.agent.plans import kept_plan, plans_of
    from tuyere.agent.settings.loader import read_settings
    from tuyere.agent.updates.ledger import Ledger
    from tuyere.engine import load_model

    for path in release.glob("models/*"):
        print(f"the model {path.stem}", flush=True)
        load_model(path)
    path = release / "settings/gateway.toml"
    if path.exists():
        print("checking the settings", flush=True)
        settings = read_settings(path)
        plans_of(settings)  # not `run --check`: this may be the workstation, without the gateway's own files
        ledger = Ledger(settings)
        for name, entry in ledger.entries.items():  # or the agent would drop it at its start
            if len(entry.history) > 1:
                print(f"the model that was pushed as {name}", flush=True)
                kept_plan(settings, ledger, name, entry.history[-1])
