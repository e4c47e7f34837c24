"""From imagery of a region to a map of its landslides."""
