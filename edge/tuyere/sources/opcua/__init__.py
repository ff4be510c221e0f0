"""Subscriptions to an OPC UA server. Nothing is ever written to it."""

from tuyere.sources.opcua.settings import OpcUaSettings
from tuyere.sources.opcua.source import OpcUaSource

__all__ = ["OpcUaSettings", "OpcUaSource"]
