"""A transformers model for detection or segmentation as a detector."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
import transformers
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from yaop.arrays import Pixels
from yaop.detectors.engines.network_detector import SCORE_FLOOR
from yaop.detectors.foreign.transformers_masks import MaskSizes, segmented_boxes
from yaop.detectors.networks.device import Device
from yaop.detectors.networks.transformers_loading import load_pretrained
from yaop.errors import InputError
from yaop.formats.text import read_json
from yaop.geometry.box_math import area, clip
from yaop.progress import log
from yaop.records.boxes import Boxes

_SEGMENTATION = re.compile(r"\w+For(|Instance|Universal|Semantic)Segmentation")
_NEED_MORE_THAN_AN_IMAGE = ("oneformer", "videomt", "clipseg", "seggpt")
_BACKGROUND = re.compile(r"_*(background|bg|unlabell?ed|void|(no|non|not)[ _-]?landslides?)_*", re.IGNORECASE)


class _Config(msgspec.Struct):
    model_type: str = ""
    architectures: list[str] | None = None


def _segmentation_class(folder: Path, name: str) -> Any:
    """Return the class that a segmentation model was saved from, or None for any other model."""
    config = read_json(path, _Config) if (path := Path(folder, "config.json")).is_file() else _Config()
    if not (saved := next(filter(_SEGMENTATION.fullmatch, config.architectures or ()), None)):
        return None
    if config.model_type in _NEED_MORE_THAN_AN_IMAGE or not hasattr(transformers, saved):
        raise InputError(
            f"{name} is a {saved}, which yaop cannot run. Call it in a function of your own, as in file.py:function."
        )
    return getattr(transformers, saved)


def _background(classes: Sequence[str], is_semantic: bool, name: str) -> list[int]:
    """Return the positions of the classes that are no object."""
    named = [position for position, one in enumerate(classes) if _BACKGROUND.fullmatch(one)]
    if named or not is_semantic or len(classes) == 1 or classes[0] != "LABEL_0":
        return named
    log.warning(f"The classes of {name} have no names, so the first is taken to be the background.")
    return [0]


def _input_size_px(image: Pixels, inputs: Any) -> tuple[float, float]:
    """Return the height and width of the model's input, with its padding, in the image's own pixels.

    Every family's processor pads below and to the right, and gives its training boxes as fractions of the padded
    input. Its post-processing only multiplies those fractions by the size that it is given.
    """
    height, width = image.shape[:2]
    if "pixel_mask" not in inputs:
        return height, width
    is_image = inputs["pixel_mask"][0]
    rows, columns = is_image.shape
    return height * rows / int(is_image[:, 0].sum()), width * columns / int(is_image[0].sum())


class TransformersDetector:
    """A detector that runs a transformers model, with its own processor for the input and the output."""

    min_score = None

    def __init__(self, folder: Path, name: str, device: Device) -> None:
        self.name, self.device = name, replace(device, dtype=torch.float32)
        self._segmenter = _segmentation_class(folder, name)
        self._model = (
            load_pretrained(self._segmenter or AutoModelForObjectDetection, str(folder)).to(device.place).eval()
        )
        self._processor = load_pretrained(AutoImageProcessor, str(folder))
        labels = self._model.config.id2label
        classes = [labels.get(position, str(position)) for position in range(max(labels) + 1)]
        is_semantic = self._segmenter is not None and self._segmenter.__name__.endswith("SemanticSegmentation")
        self._background = _background(classes, is_semantic, name) if self._segmenter else []
        self.classes = tuple(one for position, one in enumerate(classes) if position not in self._background)
        # A centre crop would hide the image's margins from the model, and shift its boxes.
        self._options: dict[str, Any] = {"do_center_crop": False}
        if is_semantic:
            # DPT's processor would pad on all sides, and not say by how much.
            self._options["do_pad"] = False
        elif hasattr(self._processor, "do_split_image"):
            # EoMT takes a square. Its processor either cuts the image into squares or pads it, and here it pads.
            side = self._model.config.image_size
            self._options |= {"do_split_image": False, "do_pad": True}
            self._options["size"] = {"shortest_edge": side, "longest_edge": side}

    def _inputs(self, image: Pixels) -> Any:
        try:
            return self._processor(image, input_data_format="channels_last", return_tensors="pt", **self._options)
        except ValueError as error:
            raise InputError(
                f"the image processor of {self.name} cannot take an image of {image.shape[1]}×{image.shape[0]} px: "
                f"{error}\nCorrect the sizes in its preprocessor_config.json."
            ) from None

    def _masks(self, outputs: Any, image: Pixels, size_px: tuple[float, float]) -> Boxes:
        height, width = image.shape[:2]
        sizes = MaskSizes((height, width), (max(size_px), max(size_px)) if "size" in self._options else size_px)
        boxes = segmented_boxes(outputs, self._model.config.model_type, self._background, sizes)
        return replace(boxes, category_id=boxes.category_id - np.searchsorted(self._background, boxes.category_id))

    @torch.no_grad()
    def detect(self, images: Sequence[Pixels]) -> Boxes:
        parts = []
        # Images go one at a time, because padding to the largest in a batch would make the boxes depend on the batch.
        for index, image in enumerate(images):
            inputs = self._inputs(image)
            outputs = self._model(**inputs.to(self.device.place))
            size_px = _input_size_px(image, inputs)
            if self._segmenter:
                boxes = self._masks(outputs, image, size_px)
                parts.append(replace(boxes, image_id=np.full(len(boxes), index)))
                continue
            (found,) = self._processor.post_process_object_detection(outputs, SCORE_FLOOR, [size_px])
            xyxy, category, score = (found[key].cpu().numpy() for key in ("boxes", "labels", "scores"))
            xyxy = clip(xyxy, image.shape[1], image.shape[0])
            # A box that lay wholly in the padding has no area left.
            parts.append(Boxes.of(xyxy, image_id=index, category_id=category, score=score)[area(xyxy) > 0])
        return Boxes.join(parts)
