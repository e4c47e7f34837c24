"""The flags that yaop itself sets on images."""

OVERLAPS_TRAIN = "overlaps-train"
"""A validation or test image that itself shows ground of a training image."""
