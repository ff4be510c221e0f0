"""Finding the variables that the settings name."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from asyncua import ua

from tuyere.sources.opcua.settings import MAX_NODES, NODE_ID, OpcUaSettings
from tuyere.sources.source import SourceDownError

MAX_DEPTH = 8
AT_ONCE = 500  # operations in a request, at first
TOO_MUCH = ("BadTooManyOperations", "BadRequestTooLarge", "BadResponseTooLarge", "BadEncodingLimitsExceeded")
PROPERTY = ua.NodeId(ua.ObjectIds.PropertyType)
BUILT_IN_TYPES = frozenset(ua.NodeId(n) for n in range(1, 30) if n != ua.ObjectIds.Structure)


class NodeSignal(NamedTuple):
    device: str | None
    name: str
    node: Any


def unicode_of(text: str) -> str:
    """Some servers send Latin-1 where OPC UA asks for UTF-8. asyncua hands such bytes on as surrogates."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode(errors="surrogateescape").decode("latin-1")
    return text


async def in_parts(ask: Callable[[list[Any]], Awaitable[list[Any]]], operations: list[Any]) -> list[Any]:
    """Each server has its own limit on a request, and some do not publish it."""
    results: list[Any] = []
    size = AT_ONCE
    while part := operations[len(results) : len(results) + size]:
        try:
            results += [result for _, result in zip(part, await ask(part), strict=True)]
        except ua.UaStatusCodeError as error:
            size = len(part) // 2
            if not size or ua.StatusCode(error.code).name not in TOO_MUCH:
                raise
    return results


async def find_signals(client: Any, settings: OpcUaSettings) -> list[NodeSignal]:
    spaces = [unicode_of(uri or "") for uri in await client.get_namespace_array()]
    variables = [NodeSignal(None, name, _node_id(text, spaces)) for name, text in settings.nodes.items()]
    folders = [NodeSignal(device, "", _node_id(text, spaces)) for device, text in settings.folders.items()]
    signals: list[NodeSignal] = []
    seen: set[tuple[str | None, Any]] = set()
    for _ in range(MAX_DEPTH + 1):
        plain, unusual = await _by_type(client, variables)
        signals += plain
        parents = [*unusual, *folders]
        variables, folders = [], []
        for at, parent in enumerate(parents):
            members, below = await _children(client, parent, seen)
            if at < len(unusual) and not members:  # else it is a structure, read through its members
                signals.append(parent)
            variables += members
            folders += below
            if max(len(seen), len(signals) + len(variables)) > MAX_NODES:
                raise SourceDownError(f"the folders hold more than {MAX_NODES:,} nodes; name smaller ones")
    return signals + variables


def _node_id(text: str, spaces: list[str]) -> Any:
    """A namespace's index may change when the server restarts; its URI does not."""
    parts: Any = NODE_ID.fullmatch(text)
    if parts["uri"] and parts["uri"] not in spaces:
        raise SourceDownError(f"the server has no namespace {parts['uri']}; it has {', '.join(spaces)}")
    index = spaces.index(parts["uri"]) if parts["uri"] else int(parts["index"] or 0)
    if parts["kind"] == "s":  # the name may hold any character, which asyncua's parser does not allow
        return ua.NodeId(parts["name"], index)
    return ua.NodeId.from_string(f"ns={index};{parts['kind']}={parts['name']}")


async def _by_type(client: Any, variables: Sequence[NodeSignal]) -> tuple[list[NodeSignal], list[NodeSignal]]:
    """Those that are numbers or text, and those that may be structures."""
    read_types = partial(client.uaclient.read_attributes, attr=ua.AttributeIds.DataType)
    types = await in_parts(read_types, [signal.node for signal in variables])
    plain: list[NodeSignal] = []
    unusual: list[NodeSignal] = []
    for signal, found in zip(variables, types, strict=True):
        kind = found.Value and found.Value.Value
        (unusual if isinstance(kind, ua.NodeId) and kind not in BUILT_IN_TYPES else plain).append(signal)
    return plain, unusual


async def _children(
    client: Any, parent: NodeSignal, seen: set[Any]
) -> tuple[list[NodeSignal], list[NodeSignal]]:
    """Its variables, and its folders."""
    variables: list[NodeSignal] = []
    folders: list[NodeSignal] = []
    kinds = ua.NodeClass.Object | ua.NodeClass.Variable
    for child in await client.get_node(parent.node).get_children_descriptions(nodeclassmask=kinds) or ():
        name = unicode_of(child.BrowseName.Name or "")
        node = ua.NodeId(child.NodeId.Identifier, child.NodeId.NamespaceIndex)
        # Properties, and what servers keep under a leading underscore, describe the data.
        if not ((parent.device, node) in seen or name.startswith("_") or child.TypeDefinition == PROPERTY):
            seen.add((parent.device, node))
            signal = NodeSignal(parent.device, f"{parent.name}/{name}" if parent.name else name, node)
            (variables if child.NodeClass == ua.NodeClass.Variable else folders).append(signal)
    return variables, folders
