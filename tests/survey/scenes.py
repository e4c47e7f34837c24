"""Red marks on synthetic ground, and a detector that boxes whatever is red."""

import cv2
import numpy as np
import shapely

from tests.capture.scenes import RED, metres, ridge, write_raster

MODEL = f"{__file__}:red_boxes"
OUTLINER = f"{__file__}:red_masks"


def red_boxes(images):
    found = []
    for image in images:
        # A pixel counts if it is more than half red, so that a box ends where the mark does.
        stats = cv2.connectedComponentsWithStats((image[..., 0] > 150).astype(np.uint8))[2][1:]
        found.append([[x, y, x + width, y + height, 0.9, 0] for x, y, width, height, _ in stats])
    return found


def write_ground(folder, marks, heights=ridge, half_m=500):
    """`marks` are ellipses: metres east and north, and two radii. Returns the options that survey them."""

    def colours(east, north):
        bands = np.zeros((3, *east.shape), np.uint8) + np.array([70, 130, 80], np.uint8)[:, None, None]
        for middle_east, middle_north, across, along in marks:
            bands[:, np.hypot((east - middle_east) / across, (north - middle_north) / along) < 1] = np.c_[list(RED)]
        return bands

    return {
        "imagery": write_raster(folder / "ortho.tif", colours, cell_m=2, half_m=half_m),
        "dem": heights and write_raster(folder / "dem.tif", heights, cell_m=10, half_m=half_m),
        "range_m": 300,
        "size": "160",
    }


def in_metres(outline):
    return shapely.transform(outline, metres, interleaved=False)


def ellipse(east, north, across, along):
    return shapely.affinity.scale(shapely.Point(east, north).buffer(1), across, along)


def arguments(model, output, options):
    """The command line for the options of `run_survey`."""
    given = [(f"--{name.removesuffix('_m')}", value) for name, value in options.items() if value]
    return ["survey", model, "-o", output, *(part for pair in given for part in pair)]


def masks_of(labels, score=0.9):
    """A detector's result for one image, from the number of each pixel's landslide. Background is 0."""
    masks = labels == np.unique(labels[labels > 0])[:, None, None]
    rectangles = [cv2.boundingRect(mask.astype(np.uint8)) for mask in masks]
    return {"boxes": [[x, y, x + width, y + height, score, 0] for x, y, width, height in rectangles], "masks": masks}


def red_labels(image):
    return cv2.connectedComponents((image[..., 0] > 150).astype(np.uint8))[1]


def red_masks(images):
    return [masks_of(red_labels(image)) for image in images]
