"""Multipath, and gains that change in time."""
