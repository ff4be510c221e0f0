"""The commands, settings and Python of the README and the reference pages work."""

import pytest

from docs.owner import Owner
from docs.pages import PAGES, REFERENCE, blocks, commands
from docs.reader import NOT_RUN

pytestmark = pytest.mark.slow

QUICKER = {
    r"--heats \d+": "--heats 12 --period 60s",
    r"--duration (7days|24h)": "--duration 6h",
    r"sim flows(?! .*--duration)": "sim flows --duration 1h --attacks 3",
    r"--speed \d+ --csv": "--speed max --csv",
    r"(listen(?!.* --record).*--seconds|--watch) \w+": r"\1 1.5",
    r"listen(?!.* --(record|seconds))": "listen --seconds 1.5",
}


@pytest.mark.parametrize("page", [page for page in REFERENCE if blocks(page)], ids=lambda page: page.stem)
def test_examples_work(page, plant, tuyere):
    owner = Owner(plant, tuyere, QUICKER)
    owner.follow(page)
    owner.finish()


@pytest.mark.parametrize("start", NOT_RUN)
def test_no_excuse_outlives_its_command(start):
    scripts = [block.text for page in PAGES for block in blocks(page) if block.language == "sh"]
    assert any(line.startswith(start) for script in scripts for line in commands(script))
