"""The store, its versions and splits, and the Hub."""
