"""The box around one of COCO's run-length masks."""

import re

_COMPRESSED = re.compile(r"(?:[P-o]{0,6}[0-O])+")


def run_length_box(counts: str | list[int], height_px: int) -> tuple[list[float], float]:
    """The mask's x, y, width and height, and its area. Malformed runs raise ValueError."""
    from pycocotools import mask

    # pycocotools' C code trusts the text to end on a whole number and the height to divide by.
    if height_px < 1 or (isinstance(counts, str) and not _COMPRESSED.fullmatch(counts)):
        raise ValueError(counts)
    # The width matters to neither figure, since runs go down the columns.
    runs = {"counts": counts, "size": [height_px, 2**31 // height_px]}
    if isinstance(counts, list):
        runs = mask.frPyObjects(runs, *runs["size"])
    return mask.toBbox(runs).tolist(), float(mask.area(runs))
