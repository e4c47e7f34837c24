"""Read a file of predictions in any format, and check its boxes against a set of images."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from yaop.errors import InputError
from yaop.formats.labels.class_lists import Classes, class_names
from yaop.formats.predictions.checks import require_boxes, require_known, require_pixels
from yaop.formats.predictions.identity import with_ids_of
from yaop.formats.predictions.matching import matched
from yaop.formats.predictions.notes import with_notes_beside
from yaop.formats.predictions.raw_predictions import RawPredictions
from yaop.records.boxes import Boxes, Predictions
from yaop.records.image_set import ImageSet


def read_raw_predictions(
    path: Path, columns: str | None = None, by_name: bool = True, outlines: bool = True
) -> RawPredictions:
    """Return a file's boxes unchecked. Without `by_name`, yaop's own files keep their ids even if they have names."""
    raw = _read_by_suffix(path, columns, by_name, outlines)
    raw.boxes = raw.boxes if outlines else replace(raw.boxes, outline=None)
    # A leaderboard's submissions are Parquet files with no record, and their ids are certain.
    return replace(raw, source=str(path), ids_in_doubt=raw.ran_on is None and path.suffix.lower() != ".parquet")


def _read_by_suffix(path: Path, columns: str | None, by_name: bool, outlines: bool) -> RawPredictions:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".txt":
        from yaop.formats.predictions.text_files import read_text_files

        return read_text_files(path, columns)
    if columns is not None:
        raise InputError(f"--columns is only for .txt files, and {path} names its own columns. Leave the option out.")
    if suffix == ".json":
        from yaop.formats.predictions.coco_results import read_results

        return read_results(path, by_name=by_name, outlines=outlines)
    if suffix not in (".parquet", ".csv", ".tsv", ".xlsx"):
        raise InputError(
            f"{path}: yaop reads predictions from a .json, .parquet, .csv or .xlsx file, or from a folder of "
            "text files. Save them in one of these forms."
        )
    from yaop.formats.predictions.prediction_tables import read_parquet, read_spreadsheet

    if suffix == ".parquet":
        return read_parquet(path, by_name=by_name, outlines=outlines)
    return with_notes_beside(read_spreadsheet(path), path, by_name=by_name)


def _with_checked_outlines(boxes: Boxes, raw: RawPredictions, images: ImageSet | None) -> Boxes:
    """Check the outlines against the sizes of their images, as far as the set or the predictions' record gives them."""
    if boxes.outline is None:
        return boxes
    from yaop.formats.predictions.predicted_outlines import checked_outlines

    sizes = {image.id: (image.width_px, image.height_px) for image in raw.ran_on or ()}
    for table in (images.images, images.left_out) if images else ():
        ids, widths, heights = (table.column(name).tolist() for name in ("id", "width_px", "height_px"))
        sizes |= {one: (width, height) for one, width, height in zip(ids, widths, heights, strict=True) if width}
    distinct, codes = np.unique(boxes.image_id, return_inverse=True)
    sizes_px = np.array([sizes.get(one, (0, 0)) for one in distinct.tolist()], np.int64).reshape(-1, 2)
    return checked_outlines(boxes, sizes_px[codes], raw.place)


def checked(raw: RawPredictions, images: ImageSet | None, classes: Classes | None = None) -> Predictions:
    """Return valid boxes in pixels, on these images and with their ids. Without images, the boxes must have ids."""
    boxes = raw.boxes
    require_boxes(boxes, raw.place)
    if not raw.relative:
        require_pixels(boxes, raw.place)
    if images is not None:
        raw = with_ids_of(raw, images)
        boxes = matched(raw, images, None if classes is None else class_names(classes))
        boxes = require_known(_with_checked_outlines(boxes, raw, images), images, raw.place)
    elif len(boxes) and (raw.image_names or raw.class_names or raw.relative or raw.numbering != "ids"):
        raise InputError(
            f"{raw.place(0)} has no ids for its image and class, so a dataset is needed to look them up. "
            "Name the dataset with --truth."
        )
    else:
        boxes = _with_checked_outlines(boxes, raw, None)
    return Predictions(boxes, raw.min_score, raw.model, ran_on=raw.ran_on)
