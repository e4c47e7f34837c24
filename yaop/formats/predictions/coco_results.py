"""Predictions in JSON: a COCO results list, Ultralytics' `predictions.json`, or a whole COCO file with scores."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from yaop.errors import InputError
from yaop.formats.json_rows import Bbox, decode_columns, decode_loosely
from yaop.formats.labels.coco import CocoCategory, CocoImage, numeric_id
from yaop.formats.labels.coco_annotations import Id
from yaop.formats.labels.folder_layout import split_suffix
from yaop.formats.predictions.checks import entries_of
from yaop.formats.predictions.notes import Notes, replacing_with_notes, with_notes, with_notes_beside
from yaop.formats.predictions.raw_predictions import (
    CORNER_AND_SIZE,
    RawPredictions,
    boxes_in_form,
    coded,
    numbers_or_names,
)
from yaop.formats.predictions.result_segmentations import Segmentation, segmentations_of, with_segmentations
from yaop.formats.text import read_bytes
from yaop.geometry.box_math import to_xywh
from yaop.records.boxes import Boxes

_HEAD_BYTES = 4096
"""This much of a file's start is read to tell its form. It is generous for the first entry."""


class _Plain(Struct, gc=False):
    """An entry that holds only numbers. A list of these is read on a faster path than a list of `_Result`."""

    image_id: Id
    category_id: Id
    bbox: Bbox
    score: float


class _Result(Struct, gc=False, omit_defaults=True):
    image_id: Id | str
    category_id: Id | str
    bbox: Bbox
    score: float
    file_name: str | None = None


class _Segmented(Struct, gc=False, omit_defaults=True):
    """An entry of a file that has outlines. It may leave out the box."""

    image_id: Id | str
    category_id: Id | str
    score: float
    bbox: tuple[float, ...] | None = None
    segmentation: Segmentation = None
    file_name: str | None = None


_Entry = TypeVar("_Entry", _Result, _Segmented)


class _Document(Struct, Generic[_Entry]):
    annotations: list[_Entry]
    images: list[CocoImage] = []
    categories: list[CocoCategory] = []


def _bbox(result: _Result | _Segmented, row: int, source: object) -> Sequence[float]:
    if result.bbox and len(result.bbox) == 4:
        return result.bbox
    if not result.bbox and isinstance(result, _Segmented) and result.segmentation:
        return [math.nan] * 4
    raise InputError(f"{entries_of(source)(row)} needs a bbox of x, y, width and height, or a segmentation.")


def _from_results(results: list[_Entry], source: object) -> RawPredictions:
    files = [result.file_name for result in results]
    by_file = bool(files) and None not in files
    images, image_id = coded(files) if by_file else numbers_or_names([result.image_id for result in results])
    classes, category_id = numbers_or_names([result.category_id for result in results])
    values = np.array([_bbox(result, row, source) for row, result in enumerate(results)], np.float64).reshape(-1, 4)
    scores = np.array([result.score for result in results], np.float64)
    raw = RawPredictions(boxes_in_form(values, CORNER_AND_SIZE, image_id, category_id, scores), entries_of(source))
    raw.image_names, raw.class_names = images, classes
    if any(segmentations := [getattr(result, "segmentation", None) for result in results]):
        raw.boxes = with_segmentations(raw.boxes, segmentations, raw.place)
    if by_file and split_suffix(files[0] or "")[0].lstrip("0") == str(results[0].image_id).lstrip("0"):
        raw.numbering = "ultralytics-json"
    return raw


def _from_document(document: _Document[_Entry], path: Path) -> RawPredictions:
    """Read a whole COCO file. Its ids mean nothing outside it, so images and classes are matched by name."""
    raw = _from_results(document.annotations, f"{path}, annotations")
    notes = Notes(
        images={numeric_id(image.id): image.file_name for image in document.images if image.file_name},
        categories={row.id: str(row.name) for row in document.categories if row.name is not None},
    )
    return with_notes(raw, notes)


def _mentions(data: bytes, key: bytes) -> bool:
    """Return whether a file has this key. In UTF-16 there are zero bytes between its letters."""
    return key in data.replace(b"\0", b"")


def _read_list(data: bytes, path: Path) -> RawPredictions:
    columns = None if b'"file_name"' in data[:_HEAD_BYTES] else decode_columns(data, _Plain)
    if columns is None:
        return _from_results(decode_loosely(data, list[_Result], path), path)
    ids = columns["image_id"], columns["category_id"]
    return RawPredictions(boxes_in_form(columns["bbox"], CORNER_AND_SIZE, *ids, columns["score"]), entries_of(path))


def _read_entries(data: bytes, path: Path, *, by_name: bool, segmented: bool) -> RawPredictions:
    if re.match(rb"[^\[{]*\{", data[:_HEAD_BYTES]):
        if not _mentions(data, b'"score"'):
            raise InputError(f"{path} has no scores, so it does not contain predictions. Are the arguments swapped?")
        if segmented:
            return _from_document(decode_loosely(data, _Document[_Segmented], path), path)
        return _from_document(decode_loosely(data, _Document[_Result], path), path)
    raw = _from_results(decode_loosely(data, list[_Segmented], path), path) if segmented else _read_list(data, path)
    return with_notes_beside(raw, path, by_name=by_name)


def read_results(path: Path, *, by_name: bool, outlines: bool) -> RawPredictions:
    """Read a JSON file of predictions. Without `by_name`, yaop's own files keep their ids.

    Without `outlines`, the segmentations are read only if some entries have no bbox.
    """
    data = read_bytes(path)
    if not outlines:
        try:
            return _read_entries(data, path, by_name=by_name, segmented=False)
        except InputError:
            if not _mentions(data, b'"segmentation"'):
                raise
    return _read_entries(data, path, by_name=by_name, segmented=_mentions(data, b'"segmentation"'))


def write_results(path: Path, boxes: Boxes, notes: Notes) -> None:
    """Write COCO's list of results, and the notes beside it."""
    images, classes, bbox, score = (
        column.tolist() for column in (boxes.image_id, boxes.category_id, to_xywh(boxes.xyxy), boxes.score)
    )
    sizes_px = {image.id: (image.width_px, image.height_px) for image in notes.ran_on or ()}
    if boxes.outline is None:
        results: list[object] = list(map(_Result, images, classes, bbox, score))
    else:
        results = list(map(_Segmented, images, classes, score, bbox, segmentations_of(boxes, sizes_px)))
    with replacing_with_notes(path, notes) as partial:
        partial.write_bytes(msgspec.json.encode(results))
