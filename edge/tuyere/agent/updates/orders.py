"""What a workstation and a gateway say to each other about models, and where. Every message is retained."""

from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tuyere.agent.updates.isolation import signature_holds
from tuyere.errors import TuyereError
from tuyere.mqtt import topics

FORMAT = 1
PART_BYTES = 2**17  # readings get through between the parts of a model, even on a slow link
MAX_ORDER_BYTES = 8192
PURPOSE = b"tuyere order\n"  # signed too, so that the key's signature on anything else is no order
KEY_PREFIX = "ed25519:"
NOT_TRUSTED = (
    "the key is not trusted; push from the workstation that flashed this gateway, or add the key to "
    "updates.trusted_keys"
)

Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]  # SHA-256 of a model file
Outcome = Literal["running", "receiving", "probation", "shadow", "refused", "rolled-back"]


class Order(Struct, kw_only=True):
    format: int = FORMAT
    gateway: str
    model: str  # its name in the gateway's settings
    sequence: int  # Unix milliseconds, or more if that is not above the last
    action: Literal["install", "shadow", "rollback"]
    digest: Digest  # of the model to run, or to go back to
    file: str = ""  # its name, for people
    size: Annotated[int, Meta(ge=0)] = 0
    probation: Annotated[float, Meta(ge=0)] | None = None  # None: as the gateway's settings say


class Envelope(Struct):
    order: msgspec.Raw
    key: str = ""
    signature: bytes = b""


class Difference(Struct, kw_only=True):
    """How the alarms of a candidate differ from those of the model before it."""

    seconds: int
    rows: int
    both: int
    only_old: int
    only_new: int


class ModelReport(Struct, kw_only=True):
    task: str
    state: Outcome
    reason: str
    sequence: int  # of the last order, which led to `state`
    running: str
    previous: str | None
    shadow: str | None
    difference: Difference | None
    probation: float = 0.0  # its length, until it is over
    file: str = ""  # the name of the one that runs


class Refusal(Struct):
    """Of a message that was no valid order, and so changed nothing."""

    message: str  # its digest
    reason: str


class UpdateReport(Struct, kw_only=True):
    models: dict[str, ModelReport]
    refusals: list[Refusal]
    keys: list[str] | None = None  # those that it trusts


def order_topic(gateway: str, model: str) -> str:
    return topics.of_gateway(gateway, "update", model)


def report_topic(gateway: str) -> str:
    return topics.of_gateway(gateway, "updates")


def part_topic(digest: str, number: int) -> str:
    return f"{topics.ROOT}/$models/{digest}/{number}"  # in a gateway's name, $ would be escaped


def count_parts(size: int) -> int:
    return -(-size // PART_BYTES)


def digest_of(content: bytes) -> str:
    return sha256(content).hexdigest()


def open_order(message: bytes, trusted_keys: list[str]) -> Order:
    """Nothing in the order is read before its signature holds."""
    try:
        if len(message) > MAX_ORDER_BYTES:
            raise TuyereError("it is too long to be an order; send models with `tuyere push`")
        envelope = msgspec.json.decode(message, type=Envelope)
        if not envelope.signature:
            raise TuyereError("it is not signed; send models with `tuyere push`")
        if envelope.key not in trusted_keys:
            raise TuyereError(NOT_TRUSTED)
        key = bytes.fromhex(envelope.key.removeprefix(KEY_PREFIX))
        if not signature_holds(key, envelope.signature, PURPOSE + bytes(envelope.order)):
            raise TuyereError("its signature does not hold, so it was altered on the way")
        order = msgspec.json.decode(envelope.order, type=Order)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise TuyereError("it is not a signed order that this version can read") from None
    if order.format != FORMAT:
        raise TuyereError(f"it has format {order.format}, and this agent reads {FORMAT}; flash the gateway")
    return order


def peek_at_order(message: bytes) -> Order | None:
    """What it claims to be. Never act on this."""
    try:
        return msgspec.json.decode(msgspec.json.decode(message, type=Envelope).order, type=Order)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
