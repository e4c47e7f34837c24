"""The description of a survey's inputs, which is small enough to send to a cluster's workers."""

import os
from dataclasses import dataclass
from pathlib import Path

from yaop.dataset.store import split_ref
from yaop.detectors.loading import ModelRef
from yaop.formats.rasters import remote
from yaop.formats.rasters.elevation import COPERNICUS, DemName
from yaop.formats.rasters.imagery import RELIEF
from yaop.formats.rasters.xyz import is_template


@dataclass(frozen=True)
class SurveyJob:
    """The model and the imagery of a survey. Paths are absolute, so that they mean the same on a worker."""

    model: ModelRef
    imagery: str
    dem: str | None
    bands: str | None
    stretch: str | None
    shading: float | None
    """Bands, stretch and shading are None if those of the model's training images should be used."""
    device: str


def absolute_place(place: str | os.PathLike[str]) -> str:
    """Return a name for some imagery, a dataset or an elevation model that works from any working directory."""
    text = os.fspath(place)
    location = DemName.of(text).location
    if place == RELIEF or location == COPERNICUS or remote.is_url(location):
        return text
    on_disk = is_template(location) or split_ref(location)[0].exists()
    return text.removesuffix(location) + str(Path(location).absolute()) if on_disk else text
