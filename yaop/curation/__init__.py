"""Labelling, field verification and quality checks."""
