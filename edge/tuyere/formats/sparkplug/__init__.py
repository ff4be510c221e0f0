"""Sparkplug B: Protocol Buffers that can be read only with the births that came before them.

A birth declares each metric's name, alias and type. Data then reports by exception, numbered by `seq`, until
a death ends every reading. After a gap in `seq`, metrics that have not been set since are no longer trusted.
"""
