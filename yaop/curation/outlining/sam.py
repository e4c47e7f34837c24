"""SAM 2.1 as the outline assistant, run through transformers on a small crop around each prompt."""

import threading
from pathlib import Path

import numpy as np
import torch
from cachetools import LRUCache
from shapely.geometry.base import BaseGeometry
from transformers import Sam2Model

from yaop.arrays import Pixels
from yaop.curation.label_boxes import Clicks, Corners
from yaop.curation.outlining.crops import Crop, crop_around
from yaop.curation.outlining.mask_cleaning import outline_from
from yaop.detectors.model_location import locate_model
from yaop.detectors.networks.device import pick_device
from yaop.detectors.networks.transformers_loading import load_pretrained

REPOSITORY = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
_SIDE_PX = 384
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class SamAssistant:
    """An assistant that prompts SAM 2.1."""

    def __init__(self, folder: str | None, device: str) -> None:
        self.name, self._device = Path(folder or REPOSITORY).name, pick_device(device)
        model = load_pretrained(Sam2Model, folder or str(locate_model(f"hf://{REPOSITORY}@{REVISION}").path))
        model.backbone_feature_sizes = [[_SIDE_PX // stride] * 2 for stride in (4, 8, 16)]
        model.prompt_encoder.input_image_size = _SIDE_PX
        model.prompt_encoder.image_embedding_size = (_SIDE_PX // 16,) * 2
        self._model = model.to(self._device.place).eval()
        self._embeddings: LRUCache[bytes, list[torch.Tensor]] = LRUCache(16)
        self._lock = threading.Lock()

    def _embedding(self, square: Pixels) -> list[torch.Tensor]:
        if (key := square.tobytes()) not in self._embeddings:
            inputs = self._device.inputs(torch.from_numpy((square / 1 - np.multiply(_MEAN, 255)) / _DEVIATION)[None])
            with self._device.autocast():
                self._embeddings[key] = [level.float() for level in self._model.get_image_embeddings(inputs.float())]
        return self._embeddings[key]

    @torch.no_grad()
    def outline(
        self, pixels: Pixels, box: Corners | None = None, *, inside: Clicks = (), outside: Clicks = ()
    ) -> BaseGeometry | None:
        height_px, width_px = pixels.shape[:2]
        crop = crop_around(box, width_px, height_px) if box else Crop(0, 0, width_px, height_px)
        points = np.array([*inside, *outside, *((box[:2], box[2:]) if box else ())])
        kinds = [1] * len(inside) + [0] * len(outside) + ([2, 3] if box else [])
        with self._lock:
            output = self._model(
                image_embeddings=self._embedding(crop.scaled(pixels, _SIDE_PX)),
                input_points=torch.tensor(crop.fractions(points) * _SIDE_PX - 0.5).float()[None, None],
                input_labels=torch.tensor(kinds)[None, None],
                multimask_output=False,
            )
        return outline_from(output.pred_masks[0, 0, 0].cpu().numpy(), crop, box)
