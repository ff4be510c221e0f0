"""Simulated motes, furnace and network flows, and the demo."""
