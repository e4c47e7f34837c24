"""Searching blocks for landslides: get each view's image, run the detector, and cast its boxes onto the terrain."""

from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event, Lock

import numpy as np
import shapely

from yaop.arrays import Pixels
from yaop.detectors.inference.checked_detection import detect_checked
from yaop.detectors.loading import load_detector
from yaop.errors import YaopError, without_python_hint
from yaop.kernels import THREADS
from yaop.records.boxes import Boxes, threshold_or_default
from yaop.survey.blocks import Block, BlockResult, Hole
from yaop.survey.box_casts import cast_boxes, ground_bounds, join_casts
from yaop.survey.job import SurveyJob
from yaop.survey.view_sources import ViewSource

Outcomes = Generator[tuple[Block, BlockResult | Hole], None, None]
"""Each block with its outcome, as it is finished. Closing the generator stops the work."""

_ATTEMPTS = 3
"""How often a block is tried before it becomes a hole, since a failure such as a network error may pass."""
_WEAKEST_BOX_LIMITS = (0.02, 0.1)
"""Boxes are kept from half the detector's threshold, within these limits. Several weak views can make a finding."""
_MAX_COVER = 4
"""A view's boxes may cover it this many times. A barely trained model gives hundreds, which take minutes to fuse."""
_BATCH_VIEWS, _BATCH_PIXELS = 16, 8_000_000
"""The detector gets at most this many views, and about this many pixels, at once. This limits the memory."""


def _most_confident(boxes: Boxes, pixels: Pixels) -> Boxes:
    """Keep a view's most confident boxes until their total area is `_MAX_COVER` times the view's.

    Outlines do not count, since thin ones may cross a view side by side, and many of them are still quick to fuse.
    """
    order, areas = np.argsort(-boxes.score, kind="stable"), np.where(boxes.has_outline, 0, boxes.area)
    return boxes[np.sort(order[np.cumsum(areas[order]) <= _MAX_COVER * pixels[..., 0].size])]


class Searcher:
    """Runs a detector on blocks. Threads may share a searcher, and they take turns to call its detector."""

    def __init__(self, job: SurveyJob, source: ViewSource) -> None:
        self.source, self.detector, self._lock = (
            source,
            load_detector(job.model, device=job.device, alternatives=False),
            Lock(),
        )
        self.min_score = threshold_or_default(self.detector.min_score)
        self.min_box_score = float(np.clip(self.min_score / 2, *_WEAKEST_BOX_LIMITS))
        self.min_outline_score = min(self.min_box_score, self.min_score)
        self.stopped = Event()
        """Setting this abandons the unfinished blocks, so that Ctrl-C does not have to wait for them."""

    def _search(self, block: Block) -> BlockResult:
        largest_px = max((view.width_px * view.height_px for view in block.views), default=1)
        size = min(_BATCH_PIXELS // largest_px + 1, _BATCH_VIEWS)
        drawn, bounds, found = list[int](), [], []
        for first in range(0, len(block.views), size):
            if self.stopped.is_set():
                raise CancelledError
            taken = enumerate(map(self.source.picture, block.views[first : first + size]), first)
            batch = [(position, *picture) for position, picture in taken if picture]
            with self._lock:
                boxes = detect_checked(self.detector, [pixels for _, pixels, _ in batch]) if batch else Boxes.of([])
            # A model's threshold for outlines may be below the lowest limit for boxes.
            boxes = boxes[boxes.score >= np.where(boxes.has_outline, self.min_outline_score, self.min_box_score)]
            for index, (position, pixels, sight) in enumerate(batch):
                found.append(cast_boxes(sight, _most_confident(boxes[boxes.image_id == index], pixels), len(drawn)))
                bounds.append(ground_bounds(sight))
                drawn.append(position)
        view_bounds = np.array(bounds).reshape(-1, 4)
        ground, backdrop = self.source.from_above(block, [block.views[position] for position in drawn], view_bounds)
        return BlockResult(drawn, view_bounds, *join_casts(found), shapely.to_wkb(ground), backdrop)

    def search(self, block: Block) -> BlockResult | Hole:
        """Search one block. If it keeps failing, return a hole, so that the other blocks can still be done."""
        for _ in range(_ATTEMPTS):
            try:
                return self._search(block)
            except Exception as error:
                reason = str(error) if isinstance(error, YaopError) else f"{type(error).__name__}: {error}"
        return Hole(block.name, block.bounds, without_python_hint(reason))

    def search_all(self, blocks: Sequence[Block]) -> Outcomes:
        """Search blocks with a thread for each core, so that one block is rendered while another uses the detector."""
        pool = ThreadPoolExecutor(THREADS)
        try:
            yield from zip(blocks, pool.map(self.search, blocks), strict=True)
        finally:
            self.stopped.set()
            pool.shutdown(cancel_futures=True)
