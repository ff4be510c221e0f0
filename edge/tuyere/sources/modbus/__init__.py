"""Polls PLCs and meters over Modbus TCP or RTU. It only ever reads."""

from tuyere.sources.modbus.settings import ModbusSettings, Tag
from tuyere.sources.modbus.source import ModbusSource

__all__ = ["ModbusSettings", "ModbusSource", "Tag"]
