"""Fits models on a workstation, and replays recordings through them."""
