"""Turn SAM's output for one crop into an outline in the picture's pixels."""

import cv2
import numpy as np
import shapely
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Floats
from yaop.curation.label_boxes import Corners
from yaop.curation.outlining.crops import Crop
from yaop.geometry.mending import areas_of
from yaop.geometry.tracing import traced


def outline_from(logits: Floats, crop: Crop, box: Corners | None) -> BaseGeometry | None:
    """Return the outline of the positive logits, cut to the box, or None if there are none."""
    mask = cv2.resize(logits, (crop.right - crop.left, crop.bottom - crop.top)) > 0
    outline = translate(traced(np.asarray(mask)), crop.left, crop.top)
    outline = areas_of(outline & shapely.box(*box)) if box else outline
    return outline if outline.area else None
