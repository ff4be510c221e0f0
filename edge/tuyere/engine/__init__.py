"""Blocks in; outputs and changes of alarm conditions out. No threads and no clock: time is an argument."""

from tuyere.engine.changes import Change
from tuyere.engine.explaining import Cause
from tuyere.engine.opening import load_model, open_model, save_model
from tuyere.engine.pipeline import Pipeline, Result

__all__ = ["Cause", "Change", "Pipeline", "Result", "load_model", "open_model", "save_model"]
