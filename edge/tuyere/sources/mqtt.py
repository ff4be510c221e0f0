"""Messages from the gateway's broker."""

from tuyere.errors import TuyereError
from tuyere.mqtt.topics import check_filter, without_share
from tuyere.sources.source import Source, SourceSettings

SHELLY_EVENTS = "/events/rpc"


class MqttSettings(SourceSettings, kw_only=True):
    topic: str | list[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        for topic in self.topics or [""]:
            check_filter(topic)

    @property
    def topics(self) -> list[str]:
        return [self.topic] if isinstance(self.topic, str) else self.topic

    @property
    def filters(self) -> list[str]:
        return [without_share(topic) for topic in self.topics]


class MqttSource(Source):
    """It has no thread and no connection of its own: the loop reads the link, so that it can acknowledge."""

    Settings = MqttSettings

    def start(self) -> None:
        if self.inlet.link is None:
            raise TuyereError(f"source {self.inlet.name} needs a broker; give one")
        for topic in self.settings.topics:
            self.inlet.link.subscribe(topic, self.inlet.put)
            # A Shelly that has nothing to say is alive until its will comes.
            will = without_share(topic).removesuffix(SHELLY_EVENTS) + "/online"
            if topic.endswith(SHELLY_EVENTS) and will not in self.settings.topics:
                self.inlet.link.subscribe(will, self.inlet.put)
