"""Suites that train and compare several detectors."""
