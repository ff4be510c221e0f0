"""The ways out, which every simulation and recording shares: CSV, MQTT, a serial line and a Modbus PLC."""

from tuyere_sim.outlets.options import OutletOptions
from tuyere_sim.outlets.playing import open_outlet, play, send

__all__ = ["OutletOptions", "open_outlet", "play", "send"]
