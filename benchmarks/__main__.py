"""Measures the named topics, or all of them, and rewrites their sections of docs/benchmarks.md."""

import argparse
import os
import pkgutil
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import topics
from benchmarks.common import NoDataError

PAGE = Path(__file__).parent.parent / "docs/benchmarks.md"


def rewrite(topic: str, title: str, text: str) -> None:
    mark = f"<!-- {topic} -->"
    section = f"{mark}\n## {title}\n\n{text.strip()}\n\nMeasured by `python -m benchmarks {topic}`.\n\n"
    page = PAGE.read_text("utf-8")
    old = re.search(rf"{mark}\n.*?(?=<!-- \w+ -->\n|\Z)", page, re.DOTALL)
    PAGE.write_text(page.replace(old[0], section) if old else page + section, "utf-8")


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(topics.__path__)]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(known))
    parser.add_argument("--data", metavar="DIR", help="the folder of public data sets; see docs/data-sets.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(known):
        parser.error(f"no topic {unknown.pop()}")
    if arguments.data:
        os.environ["TUYERE_DATA"] = str(Path(arguments.data).resolve())
    for topic in arguments.topics or known:
        module = import_module(f"benchmarks.topics.{topic}")
        try:
            with tempfile.TemporaryDirectory() as folder:
                text = module.measure(Path(folder))
        except NoDataError as missing:
            print(f"{topic}: left as it is, for want of the data set {missing}", file=sys.stderr)
        else:
            print(text)
            rewrite(topic, module.TITLE, text)


main()
