"""SAM 2.1 as the outline assistant. docs/outlines.md says how the settings were chosen."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import torch
from cachetools import LRUCache
from shapely.geometry.base import BaseGeometry
from transformers import Sam2Config, Sam2Model

from yaop.arrays import Floats, Pixels
from yaop.curation.label_boxes import Clicks, Corners
from yaop.curation.outlining.crops import Crop, crop_around
from yaop.curation.outlining.mask_cleaning import Logits, outline_from
from yaop.detectors.networks.device import Device
from yaop.detectors.networks.transformers_loading import load_pretrained
from yaop.errors import InputError
from yaop.geometry.box_math import clip
from yaop.hub.client import download_advice, hub_session

REPOSITORY = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
_SIDE_PX = 448
"""The size of the network's input. SAM's own is 1,024 px. This one fills the encoder's windows with no padding."""
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_INSET = 0.02
"""SAM is given a box that is smaller on each side by this fraction, which gave slightly better outlines."""
_BONUS_AT_MIDDLE, _BONUS_AT_ELLIPSE = 1.8, 1.0
"""These are added to the logits, because SAM's outlines of landslides are too small, most of all near the middle."""
_OUTSIDE, _INSIDE, _BOX_CORNERS = 0, 1, [2, 3]
"""SAM's numbers for the kinds of point in a prompt."""
_CACHED_CROPS = 16
"""Each embedding takes about 4 MB."""


def default_folder() -> Path:
    """Return the folder of SAM 2.1 tiny, which is downloaded at the first use."""
    with hub_session(REPOSITORY, advice=download_advice("give that folder to `yaop outline --sam`")) as api:
        return Path(api.snapshot_download(REPOSITORY, revision=REVISION, allow_patterns=["*.json", "*.safetensors"]))


def _load(folder: Path) -> Any:
    """Load the network, set up for our size of input and to return one mask for each prompt."""
    if not (folder / "config.json").is_file():
        raise InputError(f"{folder} has no config.json. Give --sam a folder with all the files of {REPOSITORY}.")
    config = load_pretrained(Sam2Config, str(folder))
    config.prompt_encoder_config.image_size = _SIDE_PX
    config.vision_config.backbone_feature_sizes = [[_SIDE_PX // stride] * 2 for stride in (4, 8, 16)]
    config.mask_decoder_config.dynamic_multimask_via_stability = False
    network, report = load_pretrained(Sam2Model, str(folder), config=config, output_loading_info=True)
    if report["missing_keys"]:
        raise InputError(f"{folder} is not a SAM 2 model. Give --sam a folder with all the files of {REPOSITORY}.")
    return network.float().eval()


def _bonus(corners: Floats, cells: int) -> Logits:
    """Return what to add to a crop's logits. `corners` are those of the box, as fractions of the crop."""
    x, y = ((np.arange(cells)[:, None] + 0.5) / cells - corners.mean(axis=0)).T / np.diff(corners, axis=0).T * 2
    # The squared radius is 1 on the box's ellipse. Far from the box, the limit keeps the logits in their usual range.
    squared_radius = np.minimum(x[None] ** 2 + y[:, None] ** 2, 16)
    return np.asarray(_BONUS_AT_MIDDLE + (_BONUS_AT_ELLIPSE - _BONUS_AT_MIDDLE) * squared_radius, np.float32)


class SamAssistant:
    """An assistant that prompts SAM 2. Its slow part, the embedding of a crop, is cached."""

    def __init__(self, folder: Path | None, device: Device) -> None:
        self.name, self._device = Path(folder or REPOSITORY).name, device
        self._network = _load(folder or default_folder()).to(device.place)
        self._embeddings: LRUCache[bytes, list[torch.Tensor]] = LRUCache(_CACHED_CROPS)
        self._lock = threading.Lock()

    def _embedding(self, pixels: Pixels, crop: Crop) -> list[torch.Tensor]:
        square = crop.scaled(pixels, _SIDE_PX)
        with self._lock:
            if (key := square.tobytes()) not in self._embeddings:
                inputs = self._device.inputs(torch.from_numpy(square)[None])
                mean, deviation = inputs.new_tensor([_MEAN, _DEVIATION])[..., None, None]
                with self._device.autocast():
                    levels = self._network.get_image_embeddings((inputs - mean) / deviation)
                self._embeddings[key] = [level.float() for level in levels]
            return self._embeddings[key]

    def _decode(self, embedding: list[torch.Tensor], points: Floats, kinds: list[int], last: Logits | None) -> Logits:
        """Return the logits for one prompt. Its points are fractions of the crop, and `last` is an earlier answer."""
        place = self._device.place
        output = self._network(
            image_embeddings=embedding,
            # SAM adds half a pixel to each position.
            input_points=torch.tensor(points * _SIDE_PX - 0.5, dtype=torch.float32, device=place)[None, None],
            input_labels=torch.tensor(kinds, device=place)[None, None],
            input_masks=None if last is None else torch.tensor(last, device=place)[None, None],
            multimask_output=False,
        )
        return np.asarray(output.pred_masks[0, 0, 0].cpu().numpy())

    def _in_crop(
        self, pixels: Pixels, crop: Crop, box: Corners | None, inside: Clicks, outside: Clicks
    ) -> BaseGeometry | None:
        embedding = self._embedding(pixels, crop)
        points = crop.fractions(np.reshape([*inside, *outside], (-1, 2)))
        kinds = [_INSIDE] * len(inside) + [_OUTSIDE] * len(outside)
        if box is None:
            return outline_from(self._decode(embedding, points, kinds, None), crop, crop, inside, outside)
        corners = crop.fractions(np.reshape(box, (2, 2)))
        points, kinds = np.vstack([points, corners + _INSET * (corners[::-1] - corners)]), kinds + _BOX_CORNERS
        first = self._decode(embedding, points, kinds, None)
        bonus = _bonus(corners, len(first))
        return outline_from(self._decode(embedding, points, kinds, first + bonus) + bonus, crop, box, inside, outside)

    @torch.no_grad()
    def outline(
        self, pixels: Pixels, box: Corners | None = None, *, inside: Clicks = (), outside: Clicks = ()
    ) -> BaseGeometry | None:
        height_px, width_px = pixels.shape[:2]
        if box is not None:
            x1, y1, x2, y2 = clip(np.array(box, np.float64), width_px, height_px).tolist()
            crop = crop_around(box := (x1, y1, x2, y2), width_px, height_px)
            return self._in_crop(pixels, crop, box, inside, outside) if x1 < x2 and y1 < y2 else None
        whole = Crop(0, 0, width_px, height_px)
        if not inside or (rough := self._in_crop(pixels, whole, None, inside, outside)) is None:
            return None
        # A click does not say how large the landslide is. If it turns out to be small, SAM looks again more closely.
        crop = crop_around((rough | shapely.MultiPoint([*inside, *outside])).bounds, width_px, height_px)
        return rough if crop == whole else self._in_crop(pixels, crop, None, inside, outside) or rough
