"""Soft sensors: a value that is measured rarely or late, estimated from live signals."""
