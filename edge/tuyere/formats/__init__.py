"""Payloads: from bytes to records, and from records to blocks."""

from tuyere.formats.settings import FormatSettings

__all__ = ["FormatSettings"]
