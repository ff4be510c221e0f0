"""Sparkplug B: Protocol Buffers that can be read only with the births that came before them."""

from tuyere.formats.sparkplug.format import Sparkplug

__all__ = ["Sparkplug"]
