"""Workflows that make a dataset trustworthy.

`labelling` edits boxes in the FiftyOne App, `field` takes sites to the field and imports the visits, and `qa` looks for
faults. `outlining` turns a box into an outline. They share these files: `label_boxes` reads and sets a label's box,
`dataset_predictions` loads a detector's boxes for a dataset, `rule_notes` explains the truth rule to the user,
`undoing` keeps the last bulk action, and `working_folder` is the dataset's folder in the cache.
"""
