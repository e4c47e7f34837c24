"""Splits in which no ground is seen twice."""
