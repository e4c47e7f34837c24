"""The data types that all other layers share.

`rows.py` defines what a dataset stores, and `table.py` holds many rows as Arrow columns. `boxes.py` holds labels and
predictions as arrays, and `outline_column.py` their outlines.
An `ImageSet` is some images, and a `Truth` adds their labels.
"""
