"""Finding the variables that the settings name."""

import logging
from typing import Any, NamedTuple

from asyncua import ua

from tuyere.sources.opcua.settings import MAX_NODES, NODE_ID, OpcUaSettings
from tuyere.sources.source import SourceDownError

log = logging.getLogger(__name__)

MAX_DEPTH = 8
PROPERTY = ua.NodeId(ua.ObjectIds.PropertyType)


class Signal(NamedTuple):
    device: str | None
    name: str
    node: Any


async def find_signals(client: Any, settings: OpcUaSettings) -> list[Signal]:
    spaces = await client.get_namespace_array()
    signals = [Signal(None, name, _node_id(text, spaces)) for name, text in settings.nodes.items()]
    for device, text in settings.folders.items():
        before = len(signals)
        await _browse(client, Signal(device, "", _node_id(text, spaces)), signals, set(), MAX_DEPTH)
        if len(signals) == before:
            log.warning("the folder %s of %s is missing, or holds no variables", text, device)
    return signals


def _node_id(text: str, spaces: list[str]) -> Any:
    """A namespace's index may change when the server restarts; its URI does not."""
    parts: Any = NODE_ID.fullmatch(text)
    if parts["uri"] and parts["uri"] not in spaces:
        raise SourceDownError(f"the server has no namespace {parts['uri']}; it has {', '.join(spaces)}")
    index = spaces.index(parts["uri"]) if parts["uri"] else int(parts["index"] or 0)
    if parts["kind"] == "s":  # the name may hold any character, which asyncua's parser does not allow
        return ua.NodeId(parts["name"], index)
    return ua.NodeId.from_string(f"ns={index};{parts['kind']}={parts['name']}")


async def _browse(client: Any, folder: Signal, signals: list[Signal], seen: set[Any], depth: int) -> None:
    kinds = ua.NodeClass.Object | ua.NodeClass.Variable
    for child in await client.get_node(folder.node).get_children_descriptions(nodeclassmask=kinds):
        name = child.BrowseName.Name or ""
        # Properties, and what servers keep under a leading underscore, describe the data.
        if child.NodeId in seen or name.startswith("_") or child.TypeDefinition == PROPERTY:
            continue
        seen.add(child.NodeId)
        if max(len(seen), len(signals) + 1) > MAX_NODES:
            raise SourceDownError(f"the folders hold more than {MAX_NODES:,} nodes; name smaller ones")
        node = ua.NodeId(child.NodeId.Identifier, child.NodeId.NamespaceIndex)
        if child.NodeClass == ua.NodeClass.Variable:
            signals.append(Signal(folder.device, folder.name + name, node))
        elif depth:
            await _browse(
                client, Signal(folder.device, f"{folder.name}{name}/", node), signals, seen, depth - 1
            )
