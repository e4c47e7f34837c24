"""Files of predictions, and the matching of their boxes to a set of images.

`reading` picks a reader (`coco_results`, `prediction_tables` or `text_files`), which returns `RawPredictions`. Its
`checked` turns those into `Predictions`: `checks` refuses bad boxes, `identity` and `same_images` use the record of the
images that the detector ran on, and `matching` and `image_names` resolve names and class numbers. `writing` writes
files, with the metadata of `notes`, and `overwriting` protects other files. `result_segmentations` and
`outline_columns` read and write outlines, and `predicted_outlines` checks them. Other packages should call
`yaop.evaluation.prediction_sources.load_predictions`, which also accepts boxes in memory.
"""
