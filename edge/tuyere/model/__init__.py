"""What a model is, and the file that holds it."""

from tuyere.model.schema import AlarmRule, Explanation, Input, KnownAnswers, Model, StageSpec, Timing

__all__ = ["AlarmRule", "Explanation", "Input", "KnownAnswers", "Model", "StageSpec", "Timing"]
