"""tuyere as users get it: a wheel built from the sdist, beside only the libraries that it declares."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from platformdirs import user_cache_path

from support.agent import Agent
from support.models import messages, normal_readings

pytestmark = pytest.mark.slow


def built(kind, project, folder):
    command = sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder / kind
    subprocess.run(command, cwd=project, check=True)
    return next((folder / kind).iterdir())


def required(distribution, extras=()):
    for need in map(Requirement, distribution.requires or ()):
        if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield (found := metadata.distribution(need.name))
            yield from required(found, need.extras)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The command, and how to run it: elsewhere, and with no home but for the kernels' cache."""
    folder = tmp_path_factory.mktemp("installed") / "my plant"
    shutil.unpack_archive(built("sdist", Path(__file__).parents[2], folder), folder / "source")
    venv.create(home := folder / "env", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    with zipfile.ZipFile(built("wheel", next(folder.glob("source/*")), folder)) as wheel:
        wheel.extractall(site)
    for library in required(metadata.PathDistribution(next(site.glob("*.dist-info")))):
        for name in {file.parts[0] for file in library.files} - {"..", *(p.name for p in site.iterdir())}:
            (site / name).symlink_to(library.locate_file(name))
    environment = {"PATH": os.defpath, "HOME": os.devnull, "XDG_CACHE_HOME": str(user_cache_path())}
    command, options = [home / "bin/python", "-m", "tuyere"], {"cwd": folder, "env": environment}
    where = subprocess.check_output([command[0], "-c", "import tuyere; print(tuyere.__file__)"], **options)
    assert where.startswith(bytes(site)) and not (site / "pytest").exists()
    return command, options


def test_the_demo_runs(installed):
    command, options = installed
    done = subprocess.run([*command, "demo", "--seconds", "1"], capture_output=True, text=True, **options)
    assert done.returncode == 0 and "status page" in done.stdout + done.stderr, done.stderr


def test_a_model_is_trained_run_and_flashed(installed, tmp_path, broker, client):
    (command, options), rows = installed, messages(normal_readings(410))
    lines = (",".join(map(str, row)) for row in (rows[0], *map(dict.values, rows[:400])))
    (tmp_path / "my pump.csv").write_text("\n".join(lines))
    model, gateway = tmp_path / "my pump.tuyere", tmp_path / "my gateway"
    subprocess.run(
        [*command, "train", "anomaly", tmp_path / "my pump.csv", "-o", model], check=True, **options
    )
    flash = [*command, "flash", gateway, "--model", model]
    assert "--signing-key" in subprocess.run(flash, capture_output=True, text=True, **options).stderr
    subprocess.run([*flash, "--no-push"], check=True, **options)
    for row, each in zip(rows[400:], (command, [gateway / "bin/tuyere"]), strict=False):
        flags = "--model", model, "--broker", broker.url, "--topic", "plant/+"
        with Agent(tmp_path, *flags, command=each, **options) as agent:
            agent.wait_for_sources()
            client.publish("plant/d0", row)
            agent.wait_for_rows(1)
            assert "<html" in agent.get("/")
