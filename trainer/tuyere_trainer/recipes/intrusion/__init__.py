"""Classifiers of network flows."""
