"""Payloads: from bytes to records, and from records to blocks.

A `Format` parses one message into records. A `MessageReader` names their devices and signals from the topic
and the settings. A `Decoder` gathers the models' inputs from those rows into a block, and takes the fast
path for JSON whose shape it has met.
"""

from tuyere.formats.decoder import Decoder
from tuyere.formats.format import Context, Format
from tuyere.formats.reader import MessageReader
from tuyere.formats.settings import FORMATS, FormatSettings
from tuyere.formats.unread import Unread

__all__ = ["FORMATS", "Context", "Decoder", "Format", "FormatSettings", "MessageReader", "Unread"]
