"""The topics under `tuyere/NAME/`. Names are escaped, so that each is one level and never a wildcard."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, unquote

ROOT = "tuyere"
MAX_TOPIC_LENGTH = 1024  # bytes, of a topic that is read


def escape(name: str) -> str:
    return quote(name, safe="", errors="replace") or "%"


def unescape(level: str) -> str:
    return "" if level == "%" else unquote(level)


@lru_cache(2**14)
def join(*names: str | None) -> str:
    return "/".join(escape(name) for name in names if name is not None)


def of_gateway(gateway: str, *names: str | None) -> str:
    return join(ROOT, gateway, *names)


def check_filter(topic: str) -> None:
    levels = topic.split("/")
    if not topic or "\0" in topic or len(topic.encode()) > 65_535:
        raise ValueError("a topic is some text, like plant/+/state")
    if any(len(level) > 1 and {"+", "#"} & set(level) for level in levels) or "#" in levels[:-1]:
        raise ValueError(f'in the topic "{topic}", + must be a whole level, and # the whole last one')
    if levels[0] == "$share" and not re.fullmatch(r"\$share/[^/+#]+/.+", topic):
        raise ValueError(f'write the shared subscription "{topic}" like $share/GROUP/plant/+/state')


def without_share(topic: str) -> str:
    """The filter that a shared subscription's messages match."""
    return topic.split("/", 2)[-1] if topic.startswith("$share/") else topic


def pattern_of(filters: Iterable[str]) -> re.Pattern[str]:
    """Its `fullmatch` takes the topics that any of the filters does."""

    def one(topic_filter: str) -> str:
        levels = ("[^/]*" if level == "+" else re.escape(level) for level in topic_filter.split("/"))
        pattern = "/".join(levels).replace(r"/\#", "(?:/.*)?").replace(r"\#", ".*")
        return rf"(?!\$){pattern}" if topic_filter[0] in "+#" else pattern

    return re.compile("|".join(map(one, filters)) or "(?!)", re.DOTALL)


def covers(wide: str, narrow: str) -> bool:
    """Whether a subscription to `wide` brings all that one to `narrow` would."""
    if "$share/" in (wide[:7], narrow[:7]):
        return False
    # A wildcard is matched only by a wildcard, and `#` stands for no level or for very many.
    samples = [narrow.replace("#", "+/" * 200), narrow[:-2] or "+"] if narrow.endswith("#") else [narrow]
    return all(map(pattern_of([wide]).fullmatch, samples))
