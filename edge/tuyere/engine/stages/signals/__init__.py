"""Stages that any task may put first: computed signals and running states."""

STAGES: dict[str, str] = {}  # kind: "module:Class"
