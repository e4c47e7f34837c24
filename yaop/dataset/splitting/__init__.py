"""Splitting a dataset into train, val and test so that no ground is in two splits. docs/splits.md has the method.

`split` has `split_dataset`, and `groups` has `group_images`. `links` and `ground` find the images that share ground,
and `split_units` joins them into units and a graph. `assignment` gives each unit a split, using `balance` to keep the
proportions. `split_areas` handles splits that are given as areas, and `split_settings` remembers the options.
`holding_back` sets training ground aside for a dataset that has no val split.
"""
