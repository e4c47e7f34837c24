"""Labelling in the FiftyOne App, on a working copy that is merged back into the dataset."""
