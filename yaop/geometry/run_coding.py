"""Reading, checking and writing COCO's compressed run lengths. pycocotools reads them without any check.

A mask's runs go down each column in turn, and the first is of background. From the fourth on, each is stored as its
difference from the run two before it. A number is written five bits to a character, lowest first, counted from "0".
The character's sixth bit says that more follow, and the last character's fifth bit is the sign.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from yaop.arrays import Bools, Floats, Ints
from yaop.kernels import kernel

MOST_PIXELS = 2**29 - 1
"""The largest image whose runs fit in six characters. pycocotools reads longer numbers wrongly."""
_LONGEST_BITS = 30

Text = NDArray[np.uint8]
Edges = NDArray[np.uint32]
"""The positions at which a mask's runs of pixels start and end, counted down each column in turn."""


class RunMeasures(NamedTuple):
    """What the run lengths of N masks say."""

    sound: Bools
    """Whether the text is well formed, and its runs cover the image exactly. Only then is it safe for pycocotools."""
    xyxy: Floats
    """The box around the mask's pixels. It is all zeros if there are none."""
    area: Floats


@kernel()
def decode_edges(text: Text, edges: Edges) -> int:
    """Write the position at which each run ends, and return their number. `edges` needs one place for each character.

    The number is 0 if the text is malformed or a run is negative.
    """
    # Neither loop branches on a value, since the lengths of the numbers in a ragged mask cannot be predicted.
    count = value = bits = faults = 0
    for character in text:
        code = int(np.int64(character)) - 48
        faults |= code | bits + 64 - _LONGEST_BITS
        value |= ((code & 31) - (code & ~code >> 1 & 16) * 2) << (bits & 63)
        edges[np.uint64(count)] = value
        more = code >> 5 & 1
        count, value, bits = count + 1 - more, value & -more, bits + 5 & -more
    if faults >> 6 or bits:
        return 0
    place = previous = before_previous = faults = 0
    for index in range(count):
        run = int(np.int32(edges[np.uint64(index)])) + before_previous * (index > 2)
        place, previous, before_previous, faults = place + run, run, previous, faults | run
        edges[np.uint64(index)] = place
    return 0 if (faults | place) >> 32 else count


@kernel()
def measure_edges(edges: Edges, height: int, xyxy: Floats) -> int:
    """Return the number of pixels in a mask. If it has any, write the box around them into `xyxy`."""
    area, first, last, top, bottom = 0, 1 << 32, 0, height, 0
    for run in range(len(edges) // 2):
        start, stop = int(np.int64(edges[2 * run])), int(np.int64(edges[2 * run + 1]))
        # Unlike a remainder, this compiles to vector instructions. The half keeps the rounding from mattering.
        row, is_run = start - int((start + 0.5) * (1 / height)) * height, stop > start
        area += stop - start
        first, last = min(first, start if is_run else 1 << 32), max(last, stop if is_run else 0)
        top, bottom = min(top, row if is_run else height), max(bottom, row + stop - start if is_run else 0)
    if area:
        # A run that goes on into the next column touches both the bottom and the top of the image.
        xyxy[0], xyxy[1] = first // height, 0 if bottom > height else top
        xyxy[2], xyxy[3] = (last - 1) // height + 1, min(bottom, height)
    return area


@kernel()
def _measure(text: Text, starts: Ints, sizes: Ints, edges: Edges) -> tuple[Bools, Floats, Floats]:
    sound, xyxy, area = np.zeros(len(sizes), np.bool_), np.zeros((len(sizes), 4)), np.zeros(len(sizes))
    for mask in range(len(sizes)):
        height, width = sizes[mask, 0], sizes[mask, 1]
        if min(height, width) >= 1 and height <= MOST_PIXELS // width:
            count = decode_edges(text[starts[mask] : starts[mask + 1]], edges)
            sound[mask] = 0 < count <= height * width + 1 and edges[count - 1] == height * width
            area[mask] = measure_edges(edges[:count], height, xyxy[mask])
    return sound, xyxy, area


@kernel()
def _encode(runs: Ints) -> Text:
    text, length = np.empty(13 * len(runs), np.uint8), 0
    for index in range(len(runs)):
        value, more = runs[index] - (runs[index - 2] if index > 2 else 0), True
        while more:
            more = value < -16 or value > 15
            text[length] = 48 + (value & 31) + 32 * more
            value, length = value >> 5, length + 1
    return text[:length]


def measure_runs(counts: Sequence[bytes], sizes: ArrayLike) -> RunMeasures:
    """Check and measure many compressed masks, given the height and width of each. Any bytes are safe to give."""
    starts = np.cumsum([0, *map(len, counts)], dtype=np.int64)
    room = np.empty(np.diff(starts).max(initial=0), np.uint32)
    text = np.frombuffer(b"".join(counts), np.uint8)
    return RunMeasures(*_measure(text, starts, np.array(sizes, np.int64).reshape(-1, 2), room))


def decode_runs(counts: bytes) -> Ints:
    """Return the lengths of one mask's runs. There are none if the text is malformed."""
    edges = np.empty(len(counts), np.uint32)
    return np.diff(edges[: decode_edges(np.frombuffer(counts, np.uint8), edges)], prepend=0).astype(np.int64)


def encode_runs(runs: ArrayLike) -> bytes:
    """Return the compressed text of one mask's run lengths. It does not check them."""
    return _encode(np.ascontiguousarray(runs, np.int64)).tobytes()
