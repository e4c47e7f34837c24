"""Running a detector and checking its outlines, before anything moves or fuses them."""

from collections.abc import Sequence

import numpy as np

from yaop.arrays import Pixels
from yaop.detectors.protocol import Detector
from yaop.records.boxes import Boxes


def detect_checked(detector: Detector, images: Sequence[Pixels]) -> Boxes:
    """Run a detector, refuse masks that do not fit their images, and mend its shapes."""
    found = detector.detect(images)
    if found.outline is None:
        return found
    from yaop.formats.predictions.predicted_outlines import checked_outlines

    def place(row: int) -> str:
        image = found.image_id[row]
        return f"{detector.name}, image {image + 1} of a batch, box {(found.image_id[: row + 1] == image).sum()}"

    return checked_outlines(found, np.array([image.shape[1::-1] for image in images])[found.image_id], place)
