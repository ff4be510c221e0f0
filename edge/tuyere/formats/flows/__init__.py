"""Network flow logs: Zeek, Suricata and nfdump, as one set of features."""

from collections.abc import Collection

FEATURES = (
    "destination", "source_port", "destination_port", "protocol", "tcp_state", "duration",
    "packets_out", "bytes_out", "packets_back", "bytes_back",
)  # fmt: skip
TEXT = "destination", "protocol", "tcp_state"


def are_flow_features(names: Collection[str]) -> bool:
    return {"source_port", "destination_port", "packets_out", "bytes_out"}.issubset(names)
