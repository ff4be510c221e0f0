"""A model, with all that the gateway must know to run it. Each kind of plan has its own runner."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuyere.agent.settings import SuppressionSettings
from tuyere.model import Model
from tuyere.registry import look_up
from tuyere.stages import STAGES, Stage


def stage_classes(model: Model) -> list[type[Stage]]:
    """They declare what the agent can do with the model."""
    return [look_up(STAGES, spec.kind) for spec in model.stages]


@dataclass(frozen=True)
class Plan:
    """Of a trained model, unless a subclass says otherwise."""

    key: str  # tells it from every other plan, from run to run
    name: str  # its alarms' `model`
    model: Model
    fingerprint: str  # state is kept only for the model that made it
    live_names: Sequence[str]
    sources: Sequence[str]  # those whose readings it takes
    devices: Sequence[str]
    digest: str = ""  # of the file that its model came from


class RecommenderPlan(Plan):
    """It has no sources: it answers when it is asked."""


class LimitPlan(Plan):
    """Its model is made from the settings' alarms."""


@dataclass(frozen=True, kw_only=True)
class StatePlan(Plan):
    """Its one condition is a plant state, which suppresses alarms."""

    suppression: SuppressionSettings
