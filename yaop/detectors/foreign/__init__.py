"""Detectors that others made."""
