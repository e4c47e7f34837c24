"""Ultralytics weights as a detector."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from yaop.arrays import Pixels
from yaop.detectors.engines.network_detector import SCORE_FLOOR
from yaop.detectors.networks.device import Device
from yaop.detectors.networks.ultralytics_import import ultralytics, ultralytics_contained
from yaop.detectors.quiet_libraries import only_errors_from
from yaop.errors import InputError
from yaop.evaluation.mask_arrays import outlines_of_masks, unpadded_masks
from yaop.records.boxes import Boxes


class UltralyticsDetector:
    """A detector that runs Ultralytics' own predictor, at the image size that the weights were trained at."""

    min_score = None

    def __init__(self, path: Path, device: Device) -> None:
        self.name, self.device = path.name, replace(device, dtype=torch.float32)
        try:
            # Ultralytics would install any package that the file needs, without asking.
            with ultralytics_contained(), mock.patch("ultralytics.utils.checks.AUTOINSTALL", False):
                self._model = ultralytics.YOLO(path.resolve())
                self.classes = tuple(self._model.names.values())
        # Unpickling can raise anything.
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise InputError(f"{path} cannot be loaded as Ultralytics weights. Check the file: {reason}") from None
        if self._model.task not in ("detect", "segment", "pose"):
            raise InputError(
                f"{path} is a {self._model.task} model and gives no upright boxes. Use a detect or segment model."
            )
        # The callback at the end of a prediction sends usage statistics, if the user imported ultralytics before us.
        self._model.add_callback("on_predict_start", lambda predictor: predictor.callbacks["on_predict_end"].clear())

    @only_errors_from("ultralytics")
    def detect(self, images: Sequence[Pixels]) -> Boxes:
        parts = []
        # Images go one at a time. In a batch, Ultralytics pads each image according to the others' shapes, and gives
        # the last images no boxes if non-maximum suppression runs out of time.
        for index, image in enumerate(images):
            bgr = np.ascontiguousarray(image[..., ::-1])
            (result,) = self._model.predict(bgr, conf=SCORE_FLOOR, device=self.device.place, verbose=False)
            found = result.boxes.cpu().numpy()
            boxes = Boxes.of(found.xyxy, image_id=index, category_id=found.cls, score=found.conf)
            if result.masks is not None:
                # Its own option `retina_masks` would hold 300 masks of the image's size in memory at once.
                masks = unpadded_masks(result.masks.data, image.shape[:2])
                boxes = replace(boxes, outline=outlines_of_masks(masks, len(boxes)))
            parts.append(boxes)
        return Boxes.join(parts)
