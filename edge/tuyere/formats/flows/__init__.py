"""Network flow logs: Zeek, Suricata and nfdump, as one set of features."""

from tuyere.formats.flows.decoding import FlowLog
from tuyere.formats.flows.shapes import FEATURES, TEXT, are_flow_features

__all__ = ["FEATURES", "TEXT", "FlowLog", "are_flow_features"]
