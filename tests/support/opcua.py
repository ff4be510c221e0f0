"""Fills an asyncua server. Versions 2 and 3 name these calls differently, and the agent runs on both."""

from asyncua import ua

variant_of = getattr(ua.Variant, "from_python", ua.Variant)


async def add_node(parent, kind, node, *values):
    """An object, folder, property or variable. Its name is the last part of its identifier."""
    add = getattr(parent, f"add_{kind}_with_id", None) or getattr(parent, f"add_{kind}")
    name = ua.QualifiedName(str(node.Identifier).split(".")[-1], node.NamespaceIndex)
    return await add(node, name, *map(variant_of, values))
