"""The networks. Every module here imports torch."""
