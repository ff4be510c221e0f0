"""A zinc fuming furnace: heats of about two hours, their instrument readings, lab assays and the truth."""

from tuyere_sim.furnace.heats import FAULTS, UNITS, Assay, Log, campaign, heats

__all__ = ["FAULTS", "UNITS", "Assay", "Log", "campaign", "heats"]
