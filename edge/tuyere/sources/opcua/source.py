"""asyncua is large and optional, so it is imported only when a source starts."""

from importlib.util import find_spec

from tuyere.errors import TuyereError
from tuyere.sources.opcua.settings import OpcUaSettings
from tuyere.sources.source import ThreadedSource


class OpcUaSource(ThreadedSource):
    Settings = OpcUaSettings

    def start(self) -> None:
        if not find_spec("asyncua"):
            raise TuyereError(f"source {self.inlet.name} needs asyncua; run pip install 'tuyere[opcua]'")
        from tuyere.sources.opcua.connection import Connection

        self._connection = Connection(self.settings, self.inlet)
        super().start()

    def read(self) -> None:
        self._connection.run()
