"""Gateways' reports of updates, in words."""

from tuyere.agent.updates.orders import Difference, ModelReport
from tuyere.times import format_duration


def short(digest: str) -> str:
    return digest[:12]


def describe_difference(found: Difference) -> str:
    return (
        f"in {found.rows:,} rows over {format_duration(found.seconds)}, alarms from both: {found.both}, "
        f"only the old: {found.only_old}, only the new: {found.only_new}"
    )


def describe(report: ModelReport) -> str:
    """What its state does not say."""
    shadow = f"shadow {short(report.shadow)}" if report.shadow else ""
    difference = (
        describe_difference(report.difference) if report.difference and report.difference.rows else ""
    )
    return "; ".join(filter(None, (report.reason, shadow, difference)))
