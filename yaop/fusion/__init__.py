"""Merging of overlapping boxes, as pure functions on arrays."""
