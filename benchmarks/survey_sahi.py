"""SAHI's sliced inference around one of our models.

`python -m benchmarks.survey_sahi MODEL IMAGERY W,S,E,N MIN_SCORE MERGING OUTPUT [compiled]` writes GeoJSON.
"""

import sys
from pathlib import Path

import numpy as np
import rasterio
import shapely
from pyproj import Transformer
from rasterio.windows import from_bounds
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

from yaop.detectors.engines.engine_choice import choose_engine
from yaop.detectors.engines.network_detector import NetworkDetector
from yaop.detectors.model_folder import read_info

SLICE_PX = 192
OVERLAP = 0.2
"""SAHI's default."""
MERGINGS = ("GREEDYNMM/IOS", "NMS/IOS", "NMS/IOU")
"""The first is SAHI's default."""


def load(folder: Path, *, compiled: bool) -> NetworkDetector:
    """The weights in PyTorch's float32, as SAHI's own wrappers run a model on a CPU, or else our compiled form."""
    info = read_info(folder)
    if compiled:
        return NetworkDetector(info.name, info.classes, None, choose_engine(folder, info, "cpu"), info.outlining)
    import torch

    from yaop.detectors.engines.torch_engine import PlainEngine
    from yaop.detectors.networks.device import Device
    from yaop.detectors.networks.weights import load_network

    device, side_px = Device(torch.device("cpu"), torch.float32), info.recipe.training.image_px
    engine = PlainEngine(device.placed(load_network(folder, info)), side_px, device, info.calibration)
    return NetworkDetector(info.name, info.classes, None, engine, info.outlining)


class Wrapped(DetectionModel):
    """Batches go to the detector whole."""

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


def sliced(detector, imagery, bounds, min_score, merging):
    """Boxes in degrees, by falling score, within bounds in the raster's CRS."""
    with rasterio.open(imagery) as file:
        window = from_bounds(*bounds, file.transform).round_offsets().round_lengths()
        pixels, grid = np.moveaxis(file.read([1, 2, 3], window=window), 0, -1).copy(), file.window_transform(window)
        to_degrees = Transformer.from_crs(file.crs, 4326, always_xy=True)
    method, metric = merging.split("/")
    found = get_sliced_prediction(
        pixels,
        Wrapped(model=detector, confidence_threshold=min_score, device="cpu"),
        slice_height=SLICE_PX,
        slice_width=SLICE_PX,
        overlap_height_ratio=OVERLAP,
        overlap_width_ratio=OVERLAP,
        # A look at the whole strip, shrunk to one input, would only cost it time.
        perform_standard_pred=False,
        postprocess_type=method,
        postprocess_match_metric=metric,
        batch_size=16 if detector.engine.one_by_one else 1,
        verbose=0,
    ).object_prediction_list
    boxes = [shapely.box(*each.bbox.to_xyxy()) for each in sorted(found, key=lambda each: -each.score.value)]
    return shapely.transform(boxes, lambda x, y: to_degrees.transform(*(grid @ (x, y))), interleaved=False)


if __name__ == "__main__":
    model, imagery, bounds, min_score, merging, output, *compiled = sys.argv[1:]
    detector = load(Path(model), compiled=bool(compiled))
    boxes = sliced(detector, imagery, map(float, bounds.split(",")), float(min_score), merging)
    Path(output).write_text(shapely.to_geojson(shapely.geometrycollections(boxes)), encoding="utf-8")
