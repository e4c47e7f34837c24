"""Boxes as arrays, for labels and predictions alike."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from yaop.arrays import Bools, Floats, Ints
from yaop.errors import InputError
from yaop.records.outline_column import Objects, Outlines
from yaop.records.predicted_images import PredictedImage
from yaop.records.rows import Image
from yaop.records.table import Table

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

DEFAULT_MIN_SCORE = 0.5
"""The confidence threshold of a detector that has none of its own. At 0.5 a box is as likely right as wrong."""


@dataclass(frozen=True, eq=False)
class Boxes:
    """N boxes on any number of images. `Boxes.of` builds them from lists or single values."""

    xyxy: Floats
    """An N by 4 array of x1, y1, x2, y2, in pixels from the top-left corner of the upright image."""
    image_id: Ints
    category_id: Ints
    score: Floats
    """The confidence of each box. It is 1 for labels."""
    crowd: Bools
    """True for an ignored region, which is neither a landslide nor background. COCO calls it a crowd."""
    area: Floats
    """The area by which COCO sorts objects into sizes: the object's own if it is known, or else the box's."""
    unmapped: Bools
    """True for an ignored region that nobody mapped. It is ignored by its outline, and for every class."""
    outline: Outlines | None = None
    """The outline of each box that has one. It may be None if no box has."""

    @staticmethod
    def of(
        xyxy: ArrayLike,
        *,
        image_id: ArrayLike = 0,
        category_id: ArrayLike = 1,
        score: ArrayLike = 1.0,
        crowd: ArrayLike = False,
        area: ArrayLike | None = None,
        unmapped: ArrayLike = False,
        outline: "Outlines | Sequence[BaseGeometry | None] | None" = None,
    ) -> "Boxes":
        """Build boxes from arrays or lists. A single value is used for every box.

        `outline` has a Shapely polygon or multipolygon, or None, for each box.
        """
        corners = np.ascontiguousarray(xyxy, dtype=np.float64)
        if corners.size == 0:
            corners = corners.reshape(0, 4)
        if corners.ndim != 2 or corners.shape[1] != 4:
            raise InputError(f"boxes must be N by 4 (x1, y1, x2, y2), but have the shape {corners.shape}.")

        def per_box(name: str, values: ArrayLike, dtype: type) -> NDArray[Any]:
            array: NDArray[Any] = np.asarray(values, dtype=dtype)
            if array.ndim == 0:
                return np.full(len(corners), array)
            if array.shape != (len(corners),):
                raise InputError(f"there are {len(corners)} boxes, but {name} has the shape {array.shape}.")
            return np.ascontiguousarray(array)

        if area is None:
            area = (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])
        if outline is not None and len(outline) != len(corners):
            raise InputError(f"there are {len(corners)} boxes, but {len(outline)} outlines.")
        return Boxes(
            corners,
            per_box("image_id", image_id, np.int64),
            per_box("category_id", category_id, np.int64),
            per_box("score", score, np.float64),
            per_box("crowd", crowd, np.bool_),
            per_box("area", area, np.float64),
            per_box("unmapped", unmapped, np.bool_),
            outline if outline is None or isinstance(outline, Outlines) else Outlines.of_shapes(outline),
        )

    @staticmethod
    def join(parts: "Sequence[Boxes]") -> "Boxes":
        """Return all the boxes of these parts, in order."""
        parts = parts or [Boxes.of([])]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _REQUIRED_FIELDS}
        if all(part.outline is None for part in parts):
            return Boxes(**columns, outline=None)
        stored = [np.full(len(part), None) if part.outline is None else part.outline.stored for part in parts]
        return Boxes(**columns, outline=Outlines(np.concatenate(stored)))

    @property
    def has_outline(self) -> Bools:
        """Which boxes have an outline."""
        return np.zeros(len(self), bool) if self.outline is None else self.outline.present

    @property
    def shapes(self) -> Objects:
        """Each box's outline as a Shapely shape, or None. To read only some, choose the boxes first."""
        return np.full(len(self), None) if self.outline is None else self.outline.shapes

    def moved(
        self, *, swap: bool = False, scale: ArrayLike = 1, shift: ArrayLike = 0, size_px: ArrayLike | None = None
    ) -> "Boxes":
        """Return the boxes and their outlines in the pixels of another image. Each area becomes that of the new box.

        In this order, x and y are swapped, multiplied by `scale` (a negative one mirrors), added to `shift`, and cut to
        the width and height `size_px`. Each is one pair of x and y, or a pair for each box. A mask stays a mask if it
        moves by whole pixels and `size_px` is given, and is traced otherwise.
        """
        scale, shift, size = (
            np.broadcast_to(np.asarray(pair, np.float64), (len(self), 2))
            for pair in (scale, shift, 0 if size_px is None else size_px)
        )
        corners = self.xyxy.reshape(-1, 2, 2)[..., :: -1 if swap else 1] * scale[:, None] + shift[:, None]
        corners = np.where(scale[:, None] < 0, corners[:, ::-1], corners)
        xyxy, outline = (corners if size_px is None else corners.clip(0, size[:, None])).reshape(-1, 4), self.outline
        if outline is not None:
            from yaop.records.outline_moving import moved_outlines

            outline = moved_outlines(outline, swap, scale, shift, None if size_px is None else size)
        return replace(self, xyxy=xyxy, area=(xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1), outline=outline)

    def on(self, images: Table[Image]) -> "Boxes":
        """Return those of the boxes that are on these images."""
        return self[np.isin(self.image_id, images.column("id"))]

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, chosen: Bools | Ints | slice) -> "Boxes":
        columns = {name: getattr(self, name)[chosen] for name in _REQUIRED_FIELDS}
        return Boxes(**columns, outline=None if self.outline is None else self.outline[chosen])


_REQUIRED_FIELDS = [column.name for column in fields(Boxes) if column.name != "outline"]


@dataclass(frozen=True, eq=False)
class Predictions:
    """A detector's boxes, with the image and category ids of the dataset that it ran on."""

    boxes: Boxes
    min_score: float | None = None
    """The detector's own confidence threshold. Boxes below it are kept, because AP needs them all."""
    model: str | None = None
    ran_on: tuple[PredictedImage, ...] | None = field(default=None, kw_only=True, repr=False)
    """The images that the detector ran on, and which of them it had seen. Other tools' predictions have None."""


def threshold_or_default(*thresholds: float | None) -> float:
    """Return the first of these confidence thresholds that is not None, or else the default."""
    return next((value for value in thresholds if value is not None), DEFAULT_MIN_SCORE)


PredictionsRef = str | os.PathLike[str] | Predictions
"""Predictions, or the file that holds them."""
