"""Detectors of whatever differs from normal running."""
