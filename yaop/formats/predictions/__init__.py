"""A detector's boxes in files: one module to a format, and their matching to a dataset."""
