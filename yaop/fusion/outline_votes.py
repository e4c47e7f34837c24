"""Fusing the outlines of boxes that have been clustered."""

import numpy as np

from yaop.arrays import Bools, Floats
from yaop.fusion.clustering import Clusters
from yaop.geometry.ordering import order_by
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Outlines


def fused_outlines(boxes: Boxes, clusters: Clusters, score: Floats, votes: Bools | None) -> Outlines | None:
    """Return for each cluster the pixels that outlines with at least half of its voters' total score cover.

    A box with no outline abstains. The best outline is kept as it is if it has no rival, or if no pixel wins. The
    result is a mask if any voter is one, and otherwise a shape.
    """
    if boxes.outline is None:
        return None
    from yaop.geometry.mask_patches import MaskPatch, voted

    rows = np.flatnonzero(boxes.has_outline if votes is None else boxes.has_outline & votes)
    rows = rows[order_by(clusters.cluster_of[rows], np.column_stack([-score[rows], boxes.xyxy[rows]]))]
    cluster, first, count = np.unique(clusters.cluster_of[rows], return_index=True, return_counts=True)
    fused = np.full(len(clusters.best), None)
    fused[cluster] = boxes.outline.stored[rows[first]]
    for one, start, voters in zip(cluster[count > 1], first[count > 1], count[count > 1], strict=True):
        outlines, weights = boxes.outline.stored[rows[start : start + voters]], score[rows[start : start + voters]]
        if 0 < weights[0] <= weights.sum() / 2:
            patch = voted([MaskPatch.of_stored(outline) for outline in outlines], weights.tolist(), weights.sum() / 2)
            sizes = [outline["size"] for outline in outlines if isinstance(outline, dict)]
            if patch.pixels.any():
                fused[one] = patch.stored(*sizes[0]) if sizes else patch.shape().wkb
    return Outlines(fused)
