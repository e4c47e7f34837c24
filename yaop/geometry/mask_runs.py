"""Many masks in one flat array, as the positions at which their runs of pixels start and end.

A position counts pixels down each column in turn, as in COCO's run lengths. No mask is ever expanded to its pixels.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from yaop.arrays import Bools, Floats, Ints
from yaop.geometry.polygon_runs import draw_edges, find_crossings
from yaop.geometry.run_coding import Edges, Text, decode_edges, measure_edges
from yaop.kernels import THREADS, in_threads, kernel

_WORK_PER_THREAD = 200_000
"""Fewer bytes or edges than this are handled more quickly than a thread is started."""


class MaskRuns(NamedTuple):
    """N masks. The edges of one are `edges[first:end]`: the start and the end of each run in turn."""

    edges: Edges
    first: Ints
    end: Ints
    area: Floats
    """The number of pixels in each mask, or NaN if its outline could not be read."""
    xyxy: Floats
    """The box around each mask's pixels. It is all zeros if there are none."""

    def where(self, chosen: Bools | Ints) -> "MaskRuns":
        """Return some of the masks. Their edges are not copied."""
        return MaskRuns(self.edges, self.first[chosen], self.end[chosen], self.area[chosen], self.xyxy[chosen])


def in_parts(work: Callable[[slice], object], costs: Ints) -> None:
    """Run `work` in threads, on slices of some rows that cost about the same."""
    total = np.cumsum(costs)
    parts = min(int(costs.sum()) // _WORK_PER_THREAD, 4 * THREADS)
    if parts < 2:
        work(slice(0, len(costs)))
    else:
        cuts = np.searchsorted(total, np.arange(parts) * total[-1] // parts).tolist()
        in_threads(work, [slice(*ends) for ends in pairwise([*cuts, len(costs)])])


@kernel()
def _count_crossings(text: Text, starts: Ints, is_wkb: Bools, sizes: Ints, room: Ints) -> None:
    nowhere = np.empty(0, np.int64)
    for row in range(len(room)):
        if is_wkb[row]:
            room[row] = find_crossings(text[starts[row] : starts[row + 1]], sizes[row, 0], sizes[row, 1], nowhere)


@kernel()
def _fill(text: Text, starts: Ints, is_wkb: Bools, sizes: Ints, masks: MaskRuns) -> None:
    """Fill in the masks. On entry, `end` says where each one's room ends."""
    for row in range(len(sizes)):
        own, edges = text[starts[row] : starts[row + 1]], masks.edges[masks.first[row] : masks.end[row]]
        height, width = sizes[row, 0], sizes[row, 1]
        count = draw_edges(own, height, width, edges) if is_wkb[row] else decode_edges(own, edges)
        if len(own) and not is_wkb[row] and (not count or edges[count - 1] != height * width):
            count, masks.area[row] = 0, np.nan
        masks.end[row] = masks.first[row] + count - count % 2
        masks.area[row] += measure_edges(edges[:count], height, masks.xyxy[row])


def mask_runs(text: Text, starts: Ints, is_wkb: Bools, sizes: Ints) -> MaskRuns:
    """Return the masks of outlines that are each WKB or compressed run lengths. No bytes make an empty mask.

    `starts` says where each begins in `text`, and `sizes` has the height and width of its image.
    """
    room = np.diff(starts)
    if is_wkb.any():
        in_parts(lambda rows: _count_crossings(text, starts[rows.start :], is_wkb[rows], sizes[rows], room[rows]), room)
    area, room = np.where(room < 0, np.nan, 0.0), room.clip(min=0)
    end = room.cumsum()
    masks = MaskRuns(np.empty(room.sum(), np.uint32), end - room, end, area, np.zeros((len(room), 4)))

    def fill(rows: slice) -> None:
        part = MaskRuns(masks.edges, masks.first[rows], masks.end[rows], masks.area[rows], masks.xyxy[rows])
        _fill(text, starts[rows.start :], is_wkb[rows], sizes[rows], part)

    in_parts(fill, room)
    return masks
