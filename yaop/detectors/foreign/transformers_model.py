"""A transformers detection model as a detector."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from yaop.arrays import Pixels
from yaop.detectors.networks.device import Device
from yaop.detectors.networks.transformers_loading import load_pretrained
from yaop.detectors.runtime.detector import SCORE_FLOOR
from yaop.geometry.boxes import clip
from yaop.records.boxes import Boxes


class TransformersDetector:
    """Runs the model between its own processor's two halves."""

    min_score = None

    def __init__(self, folder: Path, name: str, device: Device) -> None:
        self.name, self.device = name, replace(device, dtype=torch.float32)
        self._model = load_pretrained(AutoModelForObjectDetection, str(folder)).to(device.place).eval()
        self._processor = load_pretrained(AutoImageProcessor, str(folder))
        labels = self._model.config.id2label
        self.classes = tuple(labels.get(position, str(position)) for position in range(max(labels) + 1))

    @torch.no_grad()
    def detect(self, images: Sequence[Pixels]) -> Boxes:
        parts = []
        # One at a time, since padding to a batch's largest image would make boxes depend on their neighbours.
        for index, image in enumerate(images):
            inputs = self._processor(images=image, input_data_format="channels_last", return_tensors="pt")
            outputs = self._model(**inputs.to(self.device.place))
            found = self._processor.post_process_object_detection(outputs, SCORE_FLOOR, [image.shape[:2]])[0]
            xyxy, category, score = (found[key].cpu().numpy() for key in ("boxes", "labels", "scores"))
            xyxy = clip(xyxy, image.shape[1], image.shape[0])
            parts.append(Boxes.of(xyxy, image_id=index, category_id=category, score=score))
        return Boxes.join(parts)
