"""What every entry of each dictionary of parts must do."""

from dataclasses import fields
from importlib import import_module
from pathlib import Path

import msgspec
import pytest

from tuyere.cli import PACKAGES, main
from tuyere.registry import look_up
from tuyere.sinks import SINKS
from tuyere.sources import SOURCES
from tuyere_trainer.recipes import RECIPES, recipe_for

MANUAL = "".join(page.read_text("utf-8") for page in (Path(__file__).parent.parent / "docs").glob("*.md"))
COMMANDS = [name for package in PACKAGES for name in import_module(f"{package}.commands").COMMANDS]


@pytest.mark.parametrize(
    "words", [[name] for name in COMMANDS] + [["train", task] for task in RECIPES], ids=" ".join
)
def test_help_has_an_example(words, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*words, "--help"])
    assert f"tuyere {' '.join(words)}" in capsys.readouterr().out.partition("example")[2]


@pytest.mark.parametrize("task", RECIPES)
def test_every_flag_of_a_recipe_is_in_the_manual(task):
    assert [
        flag
        for each in fields(recipe_for(task).Options)
        if (flag := f"--{each.name.replace('_', '-')}") not in MANUAL
    ] == []


@pytest.mark.parametrize(("parts", "name"), [(parts, name) for parts in (SOURCES, SINKS) for name in parts])
def test_a_source_or_sink_refuses_unknown_settings_and_its_own_are_in_the_manual(parts, name):
    form = look_up(parts, name).Settings
    with pytest.raises(msgspec.ValidationError, match="unknown field"):
        msgspec.convert({"misspelt": 1, "type": name}, form)
    assert [
        each
        for each in form.__struct_encode_fields__
        if f"`{each}" not in MANUAL and f"{each} =" not in MANUAL
    ] == []
