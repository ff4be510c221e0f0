"""Installs the agent on gateways, and updates their models."""
