"""The topics under `tuyere/NAME/`. Names are escaped, so that each is one level and never a wildcard."""

from functools import lru_cache
from urllib.parse import quote, unquote

ROOT = "tuyere"


@lru_cache(4096)
def escape(name: str) -> str:
    return quote(name, safe="", errors="replace") or "%"


def unescape(level: str) -> str:
    return "" if level == "%" else unquote(level)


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


def without_share(topic: str) -> str:
    """The filter that a shared subscription's messages match."""
    return topic.split("/", 2)[-1] if topic.startswith("$share/") else topic
