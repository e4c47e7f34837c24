"""Images that are blank, blurred or damaged."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from yaop.arrays import Floats
from yaop.curation.qa.findings import Finding, Kind, finding_id
from yaop.curation.qa.scope import Scope
from yaop.dataset.overlaps.memo import remembered
from yaop.errors import InputError
from yaop.formats.frame_quality import BLANK, blankness, blurriness
from yaop.formats.pictures import read_pixels
from yaop.kernels import THREADS
from yaop.progress import track

_BLURRED = 0.5


def _measured(path: Path) -> Floats | str:
    """Blankness and blurriness, or why the file cannot be read."""

    def measure() -> Floats:
        pixels = read_pixels(path, "The stored file")
        return np.array([blankness(pixels), blurriness(pixels)])

    try:
        return remembered("quality-1", path.stem, measure)
    except InputError as error:
        return str(error)


def poor_pictures(scope: Scope) -> Iterator[Finding]:
    """Each image is read once, and its measures are kept in the cache."""
    paths = {image.name: path for image in scope.images if (path := scope.dataset.pixels_path(image))}
    with ThreadPoolExecutor(THREADS) as pool:
        measures = list(track(pool.map(_measured, paths.values()), "Measuring images", len(paths)))
    for (name, path), measure in zip(paths.items(), measures, strict=True):
        kind: Kind
        if isinstance(measure, str):
            kind, priority, message = "unreadable", 1.0, measure
        elif measure[0] >= BLANK:
            kind, priority, message = "blank", 0.9 * measure[0], f"{measure[0]:.0%} of the image is blank."
        elif (blurred := measure[1] / (1 - measure[0])) >= _BLURRED:
            kind, priority, message = "blurred", 0.4 * blurred, f"{blurred:.0%} of what it shows has no fine detail."
        else:
            continue
        yield Finding(finding_id(kind, name, path.stem), kind, priority, (name,), message)
