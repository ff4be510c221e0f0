"""Network flow logs: Zeek, Suricata and nfdump, as one set of features."""
