"""Alarms for what is meant to be watched and is not. Many things with one cause are one alarm."""
