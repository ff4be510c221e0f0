"""What a `[sources.NAME]` table of this type may say."""

import re
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from tuyere.secrets import Secret
from tuyere.sources.source import SourceSettings
from tuyere.times import Duration

Security = Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss", "none"]

MAX_NODES = 20_000
NODE_ID = re.compile(
    r"(?:ns=(?P<index>[1-5]?\d{1,4});|nsu=(?P<uri>[^;]+);)?"
    r"(?P<kind>(?P<number>i)|(?P<guid>g)|s|b)=(?P<name>(?(number)\d{1,10}|(?(guid)[\da-fA-F-]{36}|.+)))"
)


class OpcUaSettings(SourceSettings, kw_only=True):
    url: str
    nodes: dict[str, str] = {}
    folders: dict[str, str] = {}
    every: Duration = Duration(1)
    security: Security = "Basic256Sha256"
    certificate: Path | None = None
    key: Path | None = None
    server_certificate: Path | None = None  # the only one that we accept
    username: str | None = None
    password: Secret | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if "@" in self.url:
            raise ValueError("keep the login out of url; give username and password")
        parts = urlsplit(self.url)
        if parts.scheme != "opc.tcp" or not parts.hostname or not parts.port:
            raise ValueError('write url like "opc.tcp://HOST:4840"')
        if not 0 < len(self.nodes) + len(self.folders) <= MAX_NODES:
            raise ValueError(
                f'give from 1 to {MAX_NODES:,} nodes or folders, like {{ temp = "ns=2;s=Temp" }}'
            )
        for node in [*self.nodes.values(), *self.folders.values()]:
            if not (found := NODE_ID.fullmatch(node)) or (found["number"] and int(found["name"]) >= 2**32):
                raise ValueError(f'"{node}" is not a node id; write it like ns=2;s=Temp or nsu=URI;i=1001')
        self.check_device_names()
        if not 0.01 <= self.every <= 3600:
            raise ValueError("every must be from 10ms to 1h")
        files = self.certificate, self.key, self.server_certificate
        if self.security != "none" and not all(files):
            raise ValueError('give certificate, key and server_certificate, or write security = "none"')
        if self.security == "none" and (self.password or any(files)):
            raise ValueError('with security = "none" there are no certificates, and a password is not safe')
        if bool(self.username) != bool(self.password):
            raise ValueError("give both username and password, or neither")

    def expected_devices(self, source: str) -> list[str]:
        devices = [None, *self.folders] if self.nodes else [*self.folders]
        return list(dict.fromkeys(self.row_name(device, source) for device in devices))
