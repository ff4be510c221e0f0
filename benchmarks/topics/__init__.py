"""One module for each section of docs/benchmarks.md.

Each has `TITLE` and `measure(folder) -> str`, which works in that scratch folder and gives Markdown: the
figures beside their baselines, and the method.
"""
