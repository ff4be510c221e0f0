"""How each vendor lays out its JSON. A path is a list of keys joined by slashes."""

from typing import NamedTuple


class Preset(NamedTuple):
    topic: str = ""  # a pattern of its usual topics, whose group is the device
    chatter: str = ""  # a pattern of its topics that carry no readings
    will: str = ""  # a pattern of the topic of its will, whose group is as in `topic`
    mark: str = ""  # a member, itself an object, that gives the vendor away on any topic
    device: tuple[str, ...] = ()  # paths to the parts of the device's name
    time: tuple[str, ...] = ()  # paths to the time; the first that is there counts
    readings: str = ""  # the path to the object that holds them
    absent: str = "not-readings"  # why a message without that object is dropped
    skip: str = ""  # a pattern of the fields that are not readings
    link: tuple[str, str] | None = None  # LoRaWAN: paths to the list of receptions and the frame counter
    changes: bool = False  # it sends only what has changed
    repeats: bool = False  # it sends each message several times


PRESETS = {
    "tasmota": Preset(
        topic=r"tele/(.+)/SENSOR|.+/tele/(?:.+/)?SENSOR",
        chatter=r"tele/.+/(LWT|STATE|INFO\d)|(stat|cmnd)/.+/(RESULT|POWER\d*|STATUS\d*)|tasmota/discovery/.+",
        # Its `Time` dates nothing: as shipped it is UTC+1 with no offset, and without NTP it is 1970.
        skip=r"Time|(.+/)?(Id|TotalStartTime)|\w+Unit",
    ),
    "zigbee2mqtt": Preset(
        topic=r"zigbee2mqtt/(.+)",
        chatter=r"zigbee2mqtt/(bridge/.*|.+/(availability|[gs]et(/.+)?))",
        time=("last_seen",),
        skip=r"last_seen|elapsed|update_available|(update|device)/.+",
    ),
    "shelly": Preset(
        topic=r"(.+)/events/rpc",
        will=r"(.+)/online",
        device=("src",),
        time=("params/ts",),
        readings="params",
        skip=r"ts|(events|sys|mqtt|cloud|ws)/.+|.+/(id|minute_ts|source|by_minute/\d+)",
        changes=True,
    ),
    "tts": Preset(
        chatter=r"v3/[^/]+/devices/[^/]+/(join|down/.+|location/.+|service/.+)",
        mark="end_device_ids",
        device=("end_device_ids/application_ids/application_id", "end_device_ids/device_id"),
        time=("received_at",),
        readings="uplink_message/decoded_payload",
        absent="no-payload-formatter",
        link=("uplink_message/rx_metadata", "uplink_message/f_cnt"),
    ),
    "chirpstack": Preset(
        chatter=r"application/[^/]+/device/[^/]+/(command/.+|event/(?!up$).+)",
        mark="deviceInfo",
        device=("deviceInfo/applicationName", "deviceInfo/deviceName"),
        time=("time",),
        readings="object",
        absent="no-payload-formatter",
        link=("rxInfo", "fCnt"),
    ),
    "rtl_433": Preset(
        topic=r"rtl_433/(?:[^/]+/)?(events)",
        chatter=r"rtl_433/[^/]+/(states|availability)",
        device=("model", "channel", "id"),
        time=("time",),
        skip=r"time|model|channel|id|mic|mod|protocol|subtype|type|sequence_num|message_type",
        repeats=True,
    ),
}
