"""Choose and load the outline assistant: SAM 2.1 if the models extra is installed, and otherwise an ellipse."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from shapely.geometry.base import BaseGeometry

from yaop.arrays import Pixels
from yaop.curation.label_boxes import Clicks, Corners
from yaop.dataset.site_labels import ELLIPSE
from yaop.errors import has_extra, require_extra
from yaop.geometry.box_casting import ellipse_in


class Assistant(Protocol):
    """Anything that outlines a landslide in a picture."""

    name: str
    """The value of `Label.outlined_by` for its outlines."""

    def outline(
        self, pixels: Pixels, box: Corners | None = None, *, inside: Clicks = (), outside: Clicks = ()
    ) -> BaseGeometry | None:
        """Return the outline of the landslide in a box or at the clicks `inside`, or None if none is found.

        Clicks `outside` mark ground to leave out. An outline never reaches beyond its box.
        """


class EllipseAssistant:
    """An assistant that does not look at the picture, and returns the ellipse inside the box."""

    name = ELLIPSE

    def outline(
        self, pixels: Pixels, box: Corners | None = None, *, inside: Clicks = (), outside: Clicks = ()
    ) -> BaseGeometry | None:
        if inside or outside:
            require_extra("models")
        return None if box is None else ellipse_in(box)


@lru_cache(1)
def _loaded(folder: Path | None, device: str) -> Assistant:
    from yaop.curation.outlining.sam import SamAssistant
    from yaop.detectors.networks.device import pick_device

    return SamAssistant(folder, pick_device(device))


def outline_assistant(sam: str | os.PathLike[str] | None = None, device: str = "auto") -> Assistant:
    """Return the assistant. It stays loaded, with the embeddings of its last few crops, and threads may share it.

    `sam` is a folder with a copy of a SAM 2 repository. By default SAM 2.1 tiny is downloaded at the first use.
    """
    if sam is None and device == "auto" and not has_extra("models"):
        return EllipseAssistant()
    require_extra("models")
    return _loaded(None if sam is None else Path(sam).resolve(), device)
