"""Read boxes and masks from arrays, tensors, and the results of Ultralytics, transformers and torchvision.

None of those libraries is imported. Their objects are recognised by their attributes and keys.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yaop.errors import InputError
from yaop.evaluation.mask_arrays import boxes_of_masks, masks_of_segments, outlines_of_masks, unpadded_masks
from yaop.formats.predictions.raw_predictions import Place, RawPredictions, numbers_or_names
from yaop.geometry.box_math import from_centres
from yaop.records.boxes import Boxes

PerImage = Iterable[Any] | Mapping[Any, Any]
"""One entry for each image, in a list or in a dict under the image's name or id."""


@dataclass(frozen=True, eq=False)
class _Entry:
    """One image's boxes. Its classes are numbers, names, or None if it gives none."""

    boxes: Boxes
    classes: NDArray[Any] | None
    file: str | None = None


@dataclass(frozen=True, eq=False)
class PerImageBoxes:
    """The boxes of all images. A box's `image_id` is the position of its image in `keys`."""

    raw: RawPredictions
    keys: list[Any]
    """Each image's key in the dict, or else its file name, or else None."""
    has_classes: bool


def _array(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):
        # numpy has no bfloat16.
        values = values.detach().cpu().double()
    return np.asarray(values)


def _from_table(values: Any, scored: bool) -> _Entry:
    table, plain = _array(values).astype(np.float64), 4 + scored
    table = table if table.size else table.reshape(0, plain)
    if table.ndim != 2 or table.shape[1] not in (plain, plain + 1):
        columns = "x1, y1, x2, y2" + ", score" * scored
        raise InputError(f"the array has the shape {table.shape}. Give N rows of {columns} and an optional class.")
    boxes = Boxes.of(table[:, :4], score=table[:, 4] if scored else 1.0)
    return _Entry(boxes, table[:, plain] if table.shape[1] > plain else None)


def _from_mapping(found: Mapping[str, Any], scored: bool) -> _Entry:
    if "segments_info" in found:
        # transformers' post-processing of instances and of panoptic segments returns this form.
        segments = found["segments_info"]
        boxes = boxes_of_masks(masks_of_segments(found["segmentation"], segments), [one["score"] for one in segments])
        return _Entry(boxes, np.array([one["label_id"] for one in segments]))
    xyxy = _array(found["boxes"])
    if scored and "scores" not in found and xyxy.shape[-1:] != (4,):
        return _from_table(xyxy, scored)
    if "class_labels" in found:
        # This is a transformers training target, whose boxes are normalised centres and sizes.
        xyxy = from_centres(xyxy.reshape(-1, 4)) * np.tile(_array(found["orig_size"])[::-1], 2)
    if scored:
        boxes = Boxes.of(xyxy, score=_array(found["scores"]))
    else:
        area = _array(found["area"]) if "area" in found and "class_labels" not in found else None
        boxes = Boxes.of(xyxy, crowd=_array(found.get("iscrowd", False)), area=area)
    classes = found.get("class_labels", found.get("labels"))
    return _Entry(boxes, None if classes is None else _array(classes))


def _entry(found: Any, scored: bool, by_name: bool) -> _Entry:
    if isinstance(found, Mapping):
        return _from_mapping(found, scored)
    if hasattr(found, "orig_shape") and hasattr(found, "names"):
        boxes, numbers = Boxes.of(_array(found.boxes.xyxy), score=_array(found.boxes.conf)), _array(found.boxes.cls)
        # A model's only class is matched by number, because single-class training may have renamed it.
        named = by_name and len(found.names) > 1
        return _Entry(boxes, np.array([found.names[int(one)] for one in numbers]) if named else numbers, found.path)
    if isinstance(found, list) and found and isinstance(found[0], Mapping):
        # A transformers pipeline returns this form.
        if "mask" in found[0]:
            if any(one["score"] is None for one in found):
                raise InputError("a map of classes has no scores. Give the model itself to `yaop.predict`.")
            boxes = boxes_of_masks([one["mask"] for one in found], [one["score"] for one in found])
        else:
            corners = [[one["box"][side] for side in ("xmin", "ymin", "xmax", "ymax")] for one in found]
            boxes = Boxes.of(corners, score=[one["score"] for one in found])
        return _Entry(boxes, np.array([one["label"] for one in found]))
    return _from_table(found, scored)


def _with_masks(boxes: Boxes, found: Any) -> Boxes:
    """Give the boxes the masks that came beside them, if any did."""
    # A transformers training target has masks of the size of the model's input, which do not fit its boxes' image.
    if isinstance(found, Mapping) and found.get("masks") is not None and "class_labels" not in found:
        return replace(boxes, outline=outlines_of_masks(found["masks"], len(boxes)))
    if hasattr(found, "orig_shape") and getattr(found, "masks", None) is not None:
        return replace(boxes, outline=outlines_of_masks(unpadded_masks(found.masks.data, found.orig_shape), len(boxes)))
    return boxes


def _checked_entry(found: Any, where: str, scored: bool, by_name: bool, outlines: bool) -> _Entry:
    try:
        entry = _entry(found, scored, by_name)
        entry = replace(
            entry, boxes=_with_masks(entry.boxes, found) if outlines else replace(entry.boxes, outline=None)
        )
    except KeyError as error:
        raise InputError(f"{where} has no {error}.") from None
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{where} is not an array of boxes or a detector's result ({error}). "
            "docs/scoring.md lists the forms that are read."
        ) from None
    classes = entry.classes
    if classes is None:
        return entry
    if classes.shape != (len(entry.boxes),):
        raise InputError(
            f"{where} has {len(entry.boxes)} boxes, but classes of the shape {classes.shape}. "
            "Give one class for each box."
        )
    if classes.dtype.kind == "f" and (odd := np.isinf(classes) | (classes != np.rint(classes))).any():
        raise InputError(f"{where}: the class {classes[odd][0]} is not a whole number. Is the class the last column?")
    return entry


def _places(source: str, keys: list[Any], sizes: list[int]) -> Place:
    def place(row: int) -> str:
        image = int(np.searchsorted(np.cumsum(sizes), row, "right"))
        return f"{source}[{keys[image]!r}], box {row - sum(sizes[:image]) + 1}"

    return place


def gather(
    per_image: PerImage, source: str, *, scored: bool, by_name: bool = False, outlines: bool = True
) -> PerImageBoxes:
    """Join the boxes of all images. With `by_name`, Ultralytics' classes are taken by name instead of by number."""
    one_image = getattr(per_image, "ndim", 0) == 2 or hasattr(per_image, "orig_shape")
    if one_image or (isinstance(per_image, Mapping) and per_image.keys() & {"boxes", "segments_info"}):
        per_image = [per_image]
    if not isinstance(per_image, Iterable):
        raise InputError(f"the {source} must be a path, or one entry for each image, not {type(per_image).__name__}.")
    keyed = isinstance(per_image, Mapping)
    pairs = per_image.items() if isinstance(per_image, Mapping) else enumerate(per_image)
    entries = {key: _checked_entry(found, f"{source}[{key!r}]", scored, by_name, outlines) for key, found in pairs}
    if not entries and not scored:
        raise InputError(f"the {source} has no images, so there is nothing to score against.")
    sizes = [len(entry.boxes) for entry in entries.values()]
    boxes = Boxes.join([entry.boxes for entry in entries.values()])
    boxes.image_id[:] = np.repeat(np.arange(len(sizes)), sizes)
    given = [entry.classes for entry in entries.values() if len(entry.boxes) and entry.classes is not None]
    if 0 < len(given) < np.count_nonzero(sizes):
        raise InputError(f"some images of the {source} have classes and others have none. Give them for all.")
    classes = np.concatenate(given) if given else np.zeros(len(boxes))
    names, boxes.category_id[:] = numbers_or_names(classes.astype(np.int64) if classes.dtype.kind == "f" else classes)
    return PerImageBoxes(
        RawPredictions(boxes, _places(source, list(entries), sizes), class_names=names),
        list(entries) if keyed else [entry.file for entry in entries.values()],
        has_classes=bool(given),
    )
