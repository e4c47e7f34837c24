"""Reading and writing other tools' label files.

Each format has its own module: `coco` (with `coco_writer`, `coco_annotations` and `coco_segmentations`), `voc`, `yolo`,
`cvat`, `labelme`, `masks` (with `mask_writer`, `mask_layouts`, `mask_values` and `mask_classes`), and `shard_reading`
for the Hub's layout.

Reading starts in `label_sources`. `tree` lists the source's files, `format_detection` recognises the format, and the
format's reader returns a `LabelSet` (`labelset`), with outlines from `drawn_shapes`. Then `image_finder` finds each
image's file, `rescaling` brings the labels into the upright image's pixels, `outline_tidying` makes the outlines fit to
store, and `assembly` makes a dataset's tables.

Every writer is given an `ExportFolder` (`outgoing`). `tool_shapes` chooses between polygons and a mask, and `greying`
hides the regions that a format cannot mark as ignored.
"""
