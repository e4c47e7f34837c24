"""Merging overlapping boxes, as pure functions on arrays.

`methods.py` chooses a method by name. `wbf.py` is weighted boxes fusion, on top of `clustering.py`, and
`outline_votes.py` fuses the outlines of its boxes. `suppression.py` has the methods that it is compared with.
"""
