"""The part of Sparkplug B's payload that we read, declared here so that nothing needs generating."""

from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tuyere.block import MAX_NAME_LENGTH
from tuyere.errors import PayloadError
from tuyere.formats.format import MAX_FIELDS

# Text is declared as bytes, which need not be valid UTF-8. Each of VALUES is part of the choice `value`.
VALUES = {
    "int_value": (10, "uint32"), "long_value": (11, "uint64"), "float_value": (12, "float"),
    "double_value": (13, "double"), "boolean_value": (14, "bool"), "string_value": (15, "bytes"),
    "bytes_value": (16, "bytes"), "dataset_value": (17, "bytes"), "template_value": (18, "Template"),
}  # fmt: skip
MESSAGES = {
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, "Metric[]"), "seq": (3, "uint64")},
    "Metric": {
        "name": (1, "bytes"), "alias": (2, "uint64"), "timestamp": (3, "uint64"), "datatype": (4, "uint32"),
        "is_historical": (5, "bool"), "is_null": (7, "bool"), "properties": (9, "Properties"), **VALUES,
    },
    "Properties": {"keys": (1, "bytes[]"), "values": (2, "Property[]")},
    "Property": {"int_value": (3, "uint32")},
    "Template": {"metrics": (2, "Metric[]"), "is_definition": (5, "bool")},
}  # fmt: skip
SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by data type
BOOLEAN = 11
GOOD_QUALITY = 192
UNREAD = object()  # an array, a file or a table; or an integer whose sign is unknown


def _declare() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto")
    kinds = descriptor_pb2.FieldDescriptorProto
    for title, members in MESSAGES.items():
        message = file.message_type.add(name=title)
        if title == "Metric":
            message.oneof_decl.add(name="value")
        for name, (number, declared) in members.items():
            kind = declared.removesuffix("[]")
            label = kinds.LABEL_OPTIONAL if kind == declared else kinds.LABEL_REPEATED
            field = message.field.add(name=name, number=number, label=label)
            if kind in MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            if title == "Metric" and name in VALUES:
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _declare()


def parse(payload: bytes) -> Any:
    try:
        message = Payload.FromString(payload)
    except DecodeError:
        raise PayloadError("malformed") from None
    if len(message.metrics) > MAX_FIELDS:
        raise PayloadError("too-many-fields")
    return message


def name_of(metric: Any) -> str:
    return str(metric.name[:MAX_NAME_LENGTH].decode(errors="replace"))


def members_of(metric: Any, name: str) -> Iterator[tuple[str, Any]]:
    """A metric itself or, for an instance of a template, each metric in it."""
    if not metric.HasField("template_value"):
        yield name, metric
    elif not metric.template_value.is_definition and len(name) < MAX_NAME_LENGTH:
        for member in metric.template_value.metrics:
            yield from members_of(member, f"{name}/{name_of(member)}")


def value_of(metric: Any, datatype: int) -> object:
    """None for a null, or a reading of bad quality."""
    field = metric.WhichOneof("value")
    if field is None or metric.is_null:
        return None
    if metric.HasField("properties"):
        for key, held in zip(metric.properties.keys, metric.properties.values, strict=False):
            if key == b"Quality" and held.int_value != GOOD_QUALITY:
                return None
    value = getattr(metric, field)
    if field in ("int_value", "long_value"):
        if bits := SIGNED_BITS.get(datatype):  # encoders differ on whether they fill the higher bits
            half = 1 << bits - 1
            return (value + half) % (2 * half) - half
        return value if datatype else UNREAD
    if field == "string_value":
        return value[:MAX_NAME_LENGTH].decode(errors="replace")
    return UNREAD if type(value) is bytes else value


def rebirth_request(now: float) -> bytes:
    stamp = int(1000 * now)
    message = Payload(timestamp=stamp)
    message.metrics.add(name=b"Node Control/Rebirth", timestamp=stamp, datatype=BOOLEAN, boolean_value=True)
    return bytes(message.SerializeToString())
