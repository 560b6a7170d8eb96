"""Measurements of accuracy and speed. They are commands, never tests."""
