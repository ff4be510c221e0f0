"""Seeded random histories of a plant, played to a simulated gateway and judged by a plain oracle.

`history.py` says what one holds, `inventing.py` makes it and `playing.py` plays it. `oracle.py` says from the
plant's truth which alarms are due, and `verdict.py` holds that against what was announced.
"""
