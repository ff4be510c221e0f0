"""Subscriptions to an OPC UA server. Nothing is ever written to it."""
