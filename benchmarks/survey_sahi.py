"""SAHI's sliced inference around one of our detectors."""

import numpy as np
import rasterio
import shapely
from pyproj import Transformer
from rasterio.windows import from_bounds
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

SLICE_PX = 128


class Wrapped(DetectionModel):
    """Batches go to the detector whole, so SAHI has the same threads and compiled network as the survey."""

    def set_model(self, model, **_):
        self.model = model

    def perform_inference(self, image):
        self.perform_batch_inference([image])

    def perform_batch_inference(self, images):
        self._original_predictions = len(images), self.model.detect(images)

    def convert_original_predictions(self, shift_amount=None, full_shape=None):
        count, boxes = self._original_predictions
        shifts, shapes = np.reshape(shift_amount, (-1, 2)).tolist(), np.reshape(full_shape, (-1, 2)).tolist()
        boxes, found = boxes[boxes.score >= self.confidence_threshold], [[] for _ in range(count)]
        for xyxy, score, image in zip(boxes.xyxy.tolist(), boxes.score.tolist(), boxes.image_id, strict=True):
            place = {"shift_amount": shifts[image], "full_shape": shapes[image]}
            found[image].append(ObjectPrediction(xyxy, 0, "landslide", score=score, **place))
        self._object_prediction_list_per_image = found


def sliced(detector, imagery, bounds, min_score):
    """Boxes in degrees, by falling score, within bounds in the raster's CRS. The overlap is the survey's."""
    with rasterio.open(imagery) as file:
        window = from_bounds(*bounds, file.transform).round_offsets().round_lengths()
        pixels, grid = np.moveaxis(file.read([1, 2, 3], window=window), 0, -1).copy(), file.window_transform(window)
        to_degrees = Transformer.from_crs(file.crs, 4326, always_xy=True)
    found = get_sliced_prediction(
        pixels,
        Wrapped(model=detector, confidence_threshold=min_score, device="cpu"),
        slice_height=SLICE_PX,
        slice_width=SLICE_PX,
        overlap_height_ratio=0.25,
        overlap_width_ratio=0.25,
        perform_standard_pred=False,
        batch_size=16,
        verbose=0,
    ).object_prediction_list
    boxes = [shapely.box(*each.bbox.to_xyxy()) for each in sorted(found, key=lambda each: -each.score.value)]
    return shapely.transform(boxes, lambda x, y: to_degrees.transform(*(grid @ (x, y))), interleaved=False)
