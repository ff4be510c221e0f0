"""Every command, setting, link and Python example in the docs is real."""

import re
import shlex
import tomllib
from pathlib import Path

import polars as pl
import pytest

from support.models import messages, normal_readings
from tuyere.agent.reading import check_settings, merged
from tuyere.cli import build_parser

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ENOUGH = {
    "broker": {"url": "mqtts://localhost"},
    "sources": {"any": {"type": "serial", "port": "x"}},
    "alarms": {"any": {"signal": "x", "above": 1}},
}


def blocks(language):
    found = [
        (page, re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
        for page in PAGES
    ]
    return [
        pytest.param(text, id=f"{page.stem}-{n}") for page, texts in found for n, text in enumerate(texts)
    ]


@pytest.mark.parametrize("block", blocks("toml"))
def test_settings_are_valid(block, tmp_path):
    tables = tomllib.loads(block)
    settings = check_settings(merged(ENOUGH, tables), tmp_path)
    assert set(tables.get("sources", ())) <= set(settings.sources)


@pytest.mark.parametrize("block", blocks("sh"))
def test_commands_parse(block):
    for line in block.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars="<>|&")
        lexer.whitespace_split = True
        words = list(lexer)
        for start in [n + 1 for n, word in enumerate(words[:1]) if word.endswith("tuyere")]:
            end = next((n for n, word in enumerate(words) if set(word) <= set("<>|&")), len(words))
            assert build_parser(words[start]).parse_args(words[start:end]).main


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                file
            )


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, shift in (("normal.csv", 0), ("march.csv", 20)):
        pl.DataFrame(messages(normal_readings(500) + [shift, 0, 0])).write_csv(name)  # noqa: RUF005
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S)[1], names)
    assert names["scores"]["alarm"].sum() > 400
