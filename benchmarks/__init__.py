"""Measures every figure in docs/benchmarks.md. Run `python -m benchmarks --help`."""

import sys
from pathlib import Path

# The tests' Mosquitto and agent serve here too.
sys.path.append(str(Path(__file__).parent.parent / "tests"))
