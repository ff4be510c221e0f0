"""Modbus as the source, the probe, the HMI server and the simulator share it. Nothing here can write."""

import logging

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it reports every byte of line noise
