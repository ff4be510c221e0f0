"""Runs on the gateway, and travels inside every release.

It uses only the standard library, `tuyere.errors` and `tuyere.files`, so that it can run from an archive.
"""
