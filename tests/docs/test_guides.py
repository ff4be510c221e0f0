"""Each guide is followed from top to bottom, and must print what it shows."""

import re
from pathlib import Path

import pytest

from docs.files import supply
from docs.pages import GUIDES
from docs.reader import Reader
from support import wait_for
from tuyere.engine import load_model

pytestmark = pytest.mark.slow

FASTER = {r"--speed (\d+)": lambda found: f"--speed {3 * int(found[1])}", "--seconds 5": "--seconds 2"}


def test_furnace(plant, tuyere):
    supply("Ofen1.csv Labor.xlsx")
    reader = Reader(plant, tuyere, FASTER)
    reader.follow(GUIDES / "furnace.md")

    def shown():
        predictions = [each["value"] for each in reader.overview()["predictions"]]
        return {each["output"] for each in predictions if each["value"] and each["low"] < each["high"]}

    wait_for(lambda: shown() == {"remaining", "zinc"})
    assert "Ofen1\\Kohle" in reader.said["inspect"]
    assert "Ofen1\\Charge" not in {each.name for each in load_model(Path("zinc.tuyere")).inputs}
    reader.finish()


def test_motes(plant, tuyere):
    reader = Reader(plant, tuyere, FASTER, recorded_bytes=6_000_000)  # three days
    reader.follow(GUIDES / "motes.md")
    assert re.search(r"from 80 devices, over \d+ days", reader.said["train"])
    reader.finish()


def test_fleet(plant, tuyere):
    reader = Reader(plant, tuyere, {})
    reader.follow(GUIDES / "fleet.md")
    flashed, pushed, returned = (
        dict(re.findall(r"^(hall-\d) .*?\b([0-9a-f]{12})\b", reader.said[command], re.M))
        for command in ("fleet", "push", "rollback")
    )
    assert len(flashed) == 6 and returned == flashed
    assert pushed.keys() == flashed.keys() and not {*pushed.values()} & {*flashed.values()}
    reader.finish()


def test_no_guide_is_left_out():
    assert all(f"test_{guide.stem}" in globals() for guide in GUIDES.glob("*.md"))
