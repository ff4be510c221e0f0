"""The stage that `docs/architecture.md` adds works as that page says."""

import re
import runpy
import sys
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

from tuyere.stages import STAGES

PAGE = Path(__file__).parents[2] / "docs/architecture.md"
MODULE = "tuyere.stages.signals.smooth"


def test_its_stage_can_be_added_and_replayed(tmp_path, monkeypatch, capsys):
    stage, use = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)
    monkeypatch.chdir(tmp_path)
    Path("smooth.py").write_text(stage)
    Path("motes.csv").write_text("time,level\n2026-01-01T00:00Z,1.5\n2026-01-01T00:01Z,3.5\n")
    monkeypatch.setitem(sys.modules, MODULE, SimpleNamespace(**runpy.run_path("smooth.py")))
    monkeypatch.setitem(STAGES, "smooth", f"{MODULE}:Smooth")
    exec(dedent(use), {})
    assert capsys.readouterr().out.split() == ["[[1.5]", "[2.5]]"]
