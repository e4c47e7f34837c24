"""A seeded, synthetic landscape in the manner of the Loess Plateau."""
