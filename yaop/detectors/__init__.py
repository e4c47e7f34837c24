"""Training detectors, and running any of them."""
