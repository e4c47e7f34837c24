"""Importing other tools' labels and images into a dataset.

`run_import` has `import_dataset`, which reads the source with `yaop.formats.labels`. `image_storage` colours and
georeferences the images, and `intake` holds their files until the import has succeeded. `incoming` turns the source
into tables.

If the dataset already has images, `image_pairing` finds those that are the same as the source's, and
`unconfirmed_pairs` corrects earlier pairs that were made by name alone. `image_merging` and `label_merging` then add
what is new. `sent_images` remembers which images were exported to be labelled elsewhere.

On an image that has labels already, `label_pairing` and `outline_pairing` find the source's label of each object,
`outline_comparison` tells whether its outline was edited, and `label_updates` decides what changes.
"""
