"""The two sources of a survey's images: the renderer, and a dataset of captured frames."""

import os

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats, Pixels
from yaop.capture.camera_settings import ORTHO, CameraSettings
from yaop.capture.frame_checks import FLAGS
from yaop.capture.renderer import Renderer
from yaop.dataset.manifest import is_dataset
from yaop.dataset.store import open_dataset, split_ref
from yaop.dataset.terrains import surface_of
from yaop.detectors.imagery_kinds import check_images, require_learnt_kind
from yaop.detectors.inference.detect_images import pixel_files
from yaop.detectors.model_location import locate_model
from yaop.detectors.training_record import training_record_of
from yaop.errors import InputError
from yaop.formats.pictures import encode, read_pixels
from yaop.formats.rasters import remote
from yaop.formats.rasters.elevation import open_dem
from yaop.formats.rasters.imagery import RELIEF, open_imagery
from yaop.formats.rasters.raster_sources import stamp_of
from yaop.geometry.camera import ground_sample_m
from yaop.geometry.frame import LocalFrame
from yaop.geometry.sight import OffTerrainError, Sight, require_relief
from yaop.geometry.tracing import traced
from yaop.records.rows import Colouring, View
from yaop.survey.blocks import Block, Bounds
from yaop.survey.job import SurveyJob

_MIN_COVERAGE = 0.02
"""A view is used if this fraction of it has data. It is low, because the imagery's edge has landslides too."""
_MASK_PX = 256
"""The side of the raster on which a block's terrain is tested for data."""
_MAX_RENDER_PX = 2048
"""A block's imagery for the map is rendered at most this large before it is reduced."""


def _outline_of(mask: Bools, bounds: Bounds) -> BaseGeometry:
    if mask.all():
        return shapely.box(*bounds)
    west, south, east, north = bounds
    cell = np.array([(east - west) / mask.shape[1], (south - north) / mask.shape[0]])
    return shapely.transform(traced(mask), lambda pixels: (west, north) + pixels * cell)


def _training_colourings(job: SurveyJob) -> tuple[str, tuple[Colouring | None, ...]]:
    """Return the model's name for messages, and the colourings of its training images if they are known."""
    if not isinstance(job.model, str | os.PathLike):
        return "the model", training_record_of(job.model).colourings
    info = locate_model(job.model).info
    return str(job.model), info.colourings if info else ()


class RenderedViews:
    """Views that are rendered from imagery and terrain when they are needed. They are never stored."""

    def __init__(self, job: SurveyJob) -> None:
        name, recorded = _training_colourings(job)
        self.surface, self.shading = open_dem(job.dem), job.shading or 0.0
        self.imagery = open_imagery(
            job.imagery, bands=job.bands, stretch=job.stretch, recorded=recorded, surface=self.surface
        )
        require_learnt_kind(name, recorded, self.imagery.name, [self.imagery.colouring])
        if job.shading is None and not self.imagery.is_relief and recorded and recorded[0] and recorded[0].shading:
            self.shading = recorded[0].shading
            require_relief(
                self.surface, f"the model was trained on views with a hill shading of {self.shading:g}, which"
            )
        self.synthetic, self.credit = self.imagery.synthetic, self.imagery.credit
        self._renderer = Renderer(self.imagery, self.surface, shading=self.shading)

    def stamp(self) -> list[object]:
        """Return values that change when the imagery does."""
        return [self.imagery.colouring] if self.imagery.is_relief else stamp_of(self.imagery.source)

    def picture(self, view: View) -> tuple[Pixels, Sight] | None:
        """Return a view's image and geometry, or None if it shows no ground."""
        drawing = self._renderer.draw(view, min_coverage=_MIN_COVERAGE)
        return None if isinstance(drawing, str) else (drawing.pixels, drawing.sight)

    def from_above(self, block: Block, drawn: list[View], bounds: Floats) -> tuple[BaseGeometry, bytes | None]:
        """Return the ground that the `drawn` views, whose ground bounds are `bounds`, survey in a block, and a JPEG."""
        west, south, east, north = block.bounds
        lon, lat = (west + east) / 2, (south + north) / 2
        half_east_m, half_north_m = LocalFrame(lon, lat).to_local(east, north)[:2]
        size_px = block.map_px, min(max(round(block.map_px * half_north_m / half_east_m), 16), 16_384)
        # Rendering near the views' resolution reuses their tiles. Coarser tiles would mean reading the imagery again.
        view_px = 2 * half_east_m / ground_sample_m(block.views[0]) if block.views else 0
        width_px, height_px = np.multiply(
            size_px, max(int(min(view_px / size_px[0], _MAX_RENDER_PX / max(size_px))), 1)
        ).tolist()
        camera = CameraSettings(max(float(half_east_m), 5), 90, width_px, height_px).views("", "", lon, lat, [ORTHO])[0]
        if isinstance(drawing := self._renderer.flattened().draw(camera, min_coverage=0), str):
            return shapely.Polygon(), None
        # The median fills single pixels that have no data, which would otherwise be holes in the findings.
        has_data = cv2.medianBlur(np.ascontiguousarray(drawing.rgba[..., 3]), 3) > 127
        if self.surface.has_relief:
            fractions = (np.arange(_MASK_PX) + 0.5) / _MASK_PX
            places = np.meshgrid(west + fractions * (east - west), north - fractions * (north - south))
            known = np.isfinite(self.surface.heights(*places, cell_m=float(half_east_m) / _MASK_PX))
            has_data &= cv2.resize(known.view(np.uint8), (width_px, height_px), interpolation=cv2.INTER_NEAREST) > 0
        ground = _outline_of(has_data, block.bounds)
        if len(drawn) < len(block.views):
            ground &= shapely.union_all(shapely.box(*bounds.T))
        return ground, encode(np.asarray(cv2.resize(drawing.rgba, size_px, interpolation=cv2.INTER_AREA)), ".jpg", 80)


class CapturedFrames:
    """The images of a dataset that have a camera position. Frames flagged as blank, half loaded etc. are skipped."""

    def __init__(self, job: SurveyJob) -> None:
        dataset = open_dataset(job.imagery)
        posed = dataset.images.where(~dataset.images.has("view.kind", [None]))
        if not len(posed):
            raise InputError(f"{dataset} has no image with a camera position. Add views with `yaop capture ingest`.")
        check_images(*_training_colourings(job), dataset, posed)
        terrains = set(posed.column("terrain_id")) - {None}
        if job.dem is None and len(terrains) > 1:
            raise InputError(f"{dataset} was captured with {len(terrains)} elevation models. Choose one with --dem.")
        self.surface = open_dem(job.dem) if job.dem else surface_of(dataset, next(iter(terrains), None))
        self.synthetic = bool(posed.column("synthetic").any())
        self.credit = "; ".join(sorted(filter(None, set(posed.column("credit"))))) or None
        self.images, self._all_images, self.shading = posed, dataset.images, 0.0
        files = zip(posed, pixel_files(posed, dataset, dataset), strict=True)
        self._files = {image.view: file for image, file in files if not set(image.flags) & set(FLAGS)}

    def stamp(self) -> list[object]:
        """Only pixels and cameras count, so that adding findings to this dataset does not stop a survey resuming."""
        return [(image.pixels, image.recaptured, image.view, image.flags) for image in self._all_images]

    def picture(self, view: View) -> tuple[Pixels, Sight] | None:
        try:
            sight = Sight.of(self.surface, view)
        except OffTerrainError:
            return None
        return (read_pixels(self._files[view]), sight) if view in self._files else None

    def from_above(self, block: Block, drawn: list[View], bounds: Floats) -> tuple[BaseGeometry, bytes | None]:
        footprints = np.array([Sight.of(self.surface, view).footprint() for view in drawn], object)
        return shapely.union_all(shapely.intersection(footprints, shapely.box(*bounds.T))), None


ViewSource = RenderedViews | CapturedFrames
"""Both kinds have the same methods, and threads may share either."""


def open_views(job: SurveyJob) -> ViewSource:
    """Open a job's imagery, as captured frames if it is a dataset."""
    captured = job.imagery != RELIEF and not remote.is_url(job.imagery) and is_dataset(split_ref(job.imagery)[0])
    return CapturedFrames(job) if captured else RenderedViews(job)
