"""Payloads: from bytes to records, and from records to blocks."""

from tuyere.formats.decoder import Decoder
from tuyere.formats.format import Change, Context, Format
from tuyere.formats.reader import Reader
from tuyere.formats.settings import FORMATS, FormatSettings
from tuyere.formats.topics import Topic

__all__ = ["FORMATS", "Change", "Context", "Decoder", "Format", "FormatSettings", "Reader", "Topic"]
