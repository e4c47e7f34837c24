"""Choosing a survey's area, and the views that cover it."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import shapely
from shapely.geometry.base import BaseGeometry

from yaop.capture.camera_settings import PAPER_FOV_DEG, PAPER_RANGE_M, CameraSettings, parse_size
from yaop.capture.planning import grid_plan
from yaop.dataset.terrains import grounded
from yaop.dataset.truth_selection import choose_images, view_kinds
from yaop.detectors.loading import ModelRef
from yaop.detectors.model_folder import ModelInfo
from yaop.detectors.model_location import locate_model
from yaop.detectors.recipe import FixedBoxSettings
from yaop.errors import InputError, counted
from yaop.formats.plan import DEFAULT_SIZE
from yaop.formats.rasters.raster_sources import files_of
from yaop.geometry.sight import require_relief
from yaop.progress import log
from yaop.records.rows import View
from yaop.survey.job import SurveyJob
from yaop.survey.view_sources import CapturedFrames, RenderedViews, ViewSource

_OUTLINE_OVERLAP = 0.1
"""Outlines are joined from frame to frame, so frames need only overlap by the rim in which a network sees badly."""


@dataclass(frozen=True)
class CameraOptions:
    """The camera options that the user gave, as in `plan_views`. None stands for the default."""

    views: str | Collection[str] | None = None
    range_m: float | None = None
    size: str | Sequence[int] | None = None
    fov_deg: float | None = None
    overlap: float | None = None


def _networks(model: ModelRef) -> list[ModelInfo]:
    """Return the records of the networks in a model that yaop trained: its own, or those of a fusion's members."""
    if not isinstance(model, str | os.PathLike) or (info := (location := locate_model(model)).info) is None:
        return []
    if info.members:
        members = (location.path / name if (location.path / name).is_dir() else name for name in info.members)
        return [network for member in members for network in _networks(member)]
    return [] if isinstance(info.job.recipe.model, FixedBoxSettings) else [info]


def default_cameras(model: ModelRef) -> CameraSettings:
    """Return the camera of a model's training views, at its input size. If they are unknown, use the paper's."""
    networks = _networks(model)
    range_m, fov_deg = next((info.camera for info in networks if info.camera), (PAPER_RANGE_M, PAPER_FOV_DEG))
    sides = [info.recipe.training.image_px for info in networks]
    return CameraSettings(range_m, fov_deg, *((max(sides),) * 2 if sides else DEFAULT_SIZE))


def _spans(shape: BaseGeometry) -> str:
    return "longitudes {0:.4f} to {2:.4f} and latitudes {1:.4f} to {3:.4f}".format(*shape.bounds)


def _within(area: BaseGeometry | None, extents: dict[str, BaseGeometry]) -> BaseGeometry:
    """Return the part of the area that every input covers."""
    named = extents if area is None else {"the area": area} | extents
    if not (common := shapely.intersection_all(list(named.values()))).area:
        spans = "; ".join(f"{name} spans {_spans(shape)}" for name, shape in named.items())
        raise InputError(f"there is no ground to survey: {spans}. Are latitude and longitude swapped?")
    if area is not None and common.area < 0.99 * area.area:
        log.warning(
            f"only {common.area / area.area:.0%} of the area is in {' and '.join(extents)}. The rest is skipped."
        )
    return common


def _plan_grid(
    job: SurveyJob, source: RenderedViews, area: BaseGeometry | None, asked: CameraOptions
) -> tuple[BaseGeometry, list[View]]:
    imagery, surface = source.imagery, source.surface
    if area is None and not files_of(surface.pyramid.source if imagery.is_relief else imagery.source):
        raise InputError(f"{imagery.name} comes in tiles, whose extent is unknown. Give an --area.")
    extents = {imagery.name: shapely.box(*imagery.source.grid.bounds)}
    area = _within(area, extents | ({surface.name: shapely.box(*surface.grid.bounds)} if surface.has_relief else {}))
    kinds = view_kinds(asked.views or ("multi" if surface.has_relief and not imagery.is_relief else "ortho"))
    if "optimal" in kinds:
        raise InputError("optimal views are only of a known site. For a survey, use --views ortho, multi or both.")
    if "multi" in kinds:
        require_relief(surface, "--views multi")
    usual = default_cameras(job.model)
    settings = CameraSettings(
        usual.range_m if asked.range_m is None else float(asked.range_m),
        usual.fov_deg if asked.fov_deg is None else float(asked.fov_deg),
        *parse_size(asked.size or (usual.width_px, usual.height_px)),
    )
    overlap, networks = asked.overlap, _networks(job.model)
    # Frames shrink on ground that is higher than their target, so only those on level ground may overlap less.
    if overlap is None and networks and all(info.outlining for info in networks) and not surface.has_relief:
        overlap = _OUTLINE_OVERLAP
    plan, spacing = grid_plan(area, settings, kinds, overlap)
    log.info(
        f"Planned {counted(len(plan.views), 'view')} of {settings.width_px}×{settings.height_px} px, in cells "
        f"{spacing}. Each view covers {settings.frame_m[0]:,.0f} m across. "
        "If the model's training images covered a different width, change --range."
    )
    return area, list(plan.views)


def _choose_frames(
    job: SurveyJob, source: CapturedFrames, area: BaseGeometry | None, asked: CameraOptions
) -> tuple[BaseGeometry, list[View]]:
    if asked != CameraOptions(asked.views) or job.bands or job.stretch or job.shading:
        raise InputError(
            f"{job.imagery} is a dataset, so its cameras and colours cannot be changed. "
            "Leave out --range, --size, --fov, --overlap, --bands, --stretch and --shading."
        )
    views = [(image.view, image.footprint) for image in choose_images(source.images, job.imagery, views=asked.views)]
    placed = []
    for view, footprint in views:
        assert view
        if view.tilt:
            require_relief(source.surface, f'{job.imagery}: the oblique view "{view.view_id}"')
        placed.append((view, shapely.from_wkb(footprint or grounded(view, source.surface)[1])))
    if not (footprints := [footprint for _, footprint in placed if footprint]):
        raise InputError(f"no frame of {job.imagery} shows ground of {source.surface.name}. Check --dem.")
    area = _within(area, {job.imagery: shapely.box(*shapely.total_bounds(footprints))})
    chosen = [view for view, footprint in placed if footprint is None or area.intersects(footprint)]
    if not chosen:
        raise InputError(f"no frame of {job.imagery} shows the area, which spans {_spans(area)}. Check --area.")
    return area, sorted(chosen, key=lambda view: view.view_id)


def lay_out(
    job: SurveyJob, source: ViewSource, area: BaseGeometry | None, asked: CameraOptions
) -> tuple[BaseGeometry, list[View]]:
    """Return the area to survey and its views. With no `area`, it is all the ground that the inputs cover."""
    if isinstance(source, RenderedViews):
        return _plan_grid(job, source, area, asked)
    return _choose_frames(job, source, area, asked)
