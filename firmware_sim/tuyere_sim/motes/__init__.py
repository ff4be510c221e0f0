"""A building full of battery-powered radio motes, and what goes wrong with them."""

from tuyere_sim.motes.faults import FAULTS, Event
from tuyere_sim.motes.network import MoteOptions, simulate_motes
from tuyere_sim.simulation import Simulation

SIMULATION = Simulation(MoteOptions, simulate_motes)

__all__ = ["FAULTS", "SIMULATION", "Event", "MoteOptions", "simulate_motes"]
