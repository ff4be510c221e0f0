"""Polls PLCs and meters over Modbus TCP or RTU. It only ever reads."""
