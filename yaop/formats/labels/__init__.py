"""Other tools' label files: one module to a format, and what they share."""
