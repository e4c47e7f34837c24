"""The static site that shows the boards."""
