"""Reading predictions in any form, checked and matched to the truth."""

import os
from pathlib import Path

from yaop.errors import InputError
from yaop.formats.labels.class_lists import Classes, class_names
from yaop.formats.predictions.checks import require_boxes, require_known, require_pixels
from yaop.formats.predictions.listed import Listed
from yaop.formats.predictions.matching import matched
from yaop.records.boxes import Predictions
from yaop.records.truth import Truth


def _read(path: Path, columns: str | None, by_name: bool) -> Listed:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".txt":
        from yaop.formats.predictions.text_files import read_text_files

        return read_text_files(path, columns)
    if columns is not None:
        raise InputError(f"--columns describes text files, and {path} names its own.")
    if suffix == ".json":
        from yaop.formats.predictions.coco_results import read_results

        return read_results(path, by_name=by_name)
    if suffix not in (".parquet", ".csv", ".tsv", ".xlsx"):
        raise InputError(f"{path}: predictions are a .json, .parquet, .csv or .xlsx file, or a folder of text files.")
    from yaop.formats.predictions.tables import read_parquet, read_spreadsheet

    return read_parquet(path, by_name=by_name) if suffix == ".parquet" else read_spreadsheet(path)


def read_predictions(
    path: str | os.PathLike[str],
    truth: Truth | None = None,
    *,
    classes: Classes | None = None,
    columns: str | None = None,
) -> Predictions:
    """A file's predictions, in its order, with the truth's ids. Without a truth, the file must have ids of its own.

    `classes` names the file's class numbers in order. `columns` describes text files, as in `class,score,x,y,w,h`.
    """
    listed = _read(Path(path), columns, by_name=truth is not None)
    boxes = listed.boxes
    require_boxes(boxes, listed.place)
    if not listed.relative:
        require_pixels(boxes, listed.place)
    if truth is not None:
        boxes = matched(listed, truth, None if classes is None else class_names(classes))
        boxes = require_known(boxes, truth, listed.place)
    elif listed.image_names or listed.class_names or listed.relative or (listed.numbering != "ids" and len(boxes)):
        raise InputError(f"{path} does not give ids for its images and classes. Name their dataset with --truth.")
    return Predictions(boxes, listed.min_score, listed.model)
