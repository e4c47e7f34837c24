"""The quality pass over a dataset."""
