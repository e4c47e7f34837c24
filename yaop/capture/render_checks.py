"""Checking that the views which a dataset already has are what this run of `render` would draw."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from functools import cache

from yaop.cache import cache_folder
from yaop.capture.renderer import Renderer
from yaop.dataset.store import Dataset
from yaop.dataset.terrains import surface_of
from yaop.errors import InputError
from yaop.formats.pictures import encode, look_alike
from yaop.formats.rasters import remote
from yaop.formats.rasters.raster_sources import stamp_of, tiles_stamp
from yaop.formats.rasters.relief import recipe_words
from yaop.formats.rasters.xyz import Tiles
from yaop.kernels import in_threads
from yaop.progress import track
from yaop.records.rows import Colouring, Image

_BATCH = 16
"""How many views are compared before the progress is noted in the cache."""


class DrawnViews:
    """A list of the stored images that are known to come from this imagery, terrain and colouring.

    The list depends on the times of the source files, which do not belong in a dataset, so it is kept in the cache.
    An image that is not listed is drawn again and compared. Moving the files or emptying the cache only costs time.
    """

    def __init__(self, renderer: Renderer, colouring: Colouring | None, *, dem_given: bool) -> None:
        self._renderer, self._colouring, self._dem_given = renderer, colouring, dem_given
        sources = [renderer.imagery.source, *[renderer.surface.pyramid.source] * dem_given]
        served = any(isinstance(source, Tiles) and source.remote for source in sources)
        stamps = [(stamp_of(source), tiles_stamp(source)) for source in sources]
        key = repr([stamps, colouring, served and time.time() // remote.FRESH_S])
        self._path = cache_folder("views") / hashlib.sha256(key.encode()).hexdigest()

    def add(self, images: Iterable[Image]) -> None:
        """Record that these images come from this renderer."""
        with self._path.open("a", encoding="ascii") as file:
            file.writelines(f"{image.pixels}\n" for image in images)

    def require_same(self, dataset: Dataset, images: Sequence[Image], suffix: str) -> None:
        """Stop if one of these rendered images would now be drawn differently."""
        for image in images:
            if image.colouring and image.colouring != self._colouring:
                raise _differs(dataset, image, _described(image.colouring))
            if suffix == ".png" and not (image.pixels or "").endswith(suffix):
                raise _differs(dataset, image, "as a JPEG")
        known = set(self._path.read_text("ascii", "replace").split()) if self._path.exists() else set()
        unknown = [image for image in images if image.pixels not in known]

        @cache
        def renderer_on(terrain_id: str | None) -> Renderer:
            if self._dem_given:
                return self._renderer
            return Renderer(self._renderer.imagery, surface_of(dataset, terrain_id), shading=self._renderer.shading)

        def compare(image: Image) -> None:
            path = dataset.pixels_path(image)
            assert image.view and path
            drawing = renderer_on(image.terrain_id).draw(image.view, min_coverage=0)
            if isinstance(drawing, str) or not look_alike(encode(drawing.rgba, path.suffix), path.read_bytes()):
                raise _differs(dataset, image, "from other imagery or terrain, or with other bands, stretch or shading")

        batches = [unknown[start : start + _BATCH] for start in range(0, len(unknown), _BATCH)]
        for batch in track(batches, "Comparing with the stored views") if batches else ():
            in_threads(compare, batch)
            self.add(batch)


def _described(colouring: Colouring) -> str:
    if colouring.relief:
        return f"as {recipe_words(colouring.relief)}"
    choices = {"bands": colouring.bands, "stretch": colouring.stretch, "shading": (colouring.shading or 0,)}
    return "with " + ", ".join(
        f"{name} {','.join(f'{value:g}' for value in values)}" for name, values in choices.items() if values
    )


def _differs(dataset: Dataset, image: Image, how: str) -> InputError:
    return InputError(
        f'{dataset} already has "{image.name}", and this run would draw it differently: it was drawn {how}. '
        "Name a new dataset, give the plan's views other ids, or draw them again with --replace."
    )
