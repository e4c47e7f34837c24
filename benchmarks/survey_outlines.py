"""Fusion of outlines alone, with no model: `python -m benchmarks.survey_outlines`.

Each view gives the true outlines that it shows, either exactly or with the faults of a simulated detector.
"""

from pathlib import Path

import numpy as np
import shapely
from rasterio.warp import transform_bounds

from benchmarks.speed.timing import arguments, table
from benchmarks.survey_models import IBURI_RANGE_M, iburi_bounds
from yaop.capture.camera_settings import CameraSettings
from yaop.capture.planning import grid_plan
from yaop.formats.inventory.site_rows import read_sites, shape_of
from yaop.formats.rasters.elevation import open_dem
from yaop.geometry.mending import areas_of
from yaop.geometry.outlines import appearance, drape, visible_outline
from yaop.geometry.sight import OffTerrainError, Sight
from yaop.geometry.surface import level_ground
from yaop.records.boxes import Boxes
from yaop.survey.area_scores import assess_area
from yaop.survey.box_casts import cast_boxes, ground_bounds, join_casts
from yaop.survey.candidates import fuse_on_ground
from yaop.survey.evidence import Evidence
from yaop.survey.inventory_matching import InventoryMatcher

THRESHOLD = 0.5


def true_views(surface, views, outlines) -> list[tuple[Sight, list]]:
    """Each view that shows ground, with the outlines in it."""
    draped, tree, found = [drape(surface, outline, 400) for outline in outlines], shapely.STRtree(outlines), []
    for view in views:
        try:
            sight = Sight.of(surface, view)
        except OffTerrainError:
            continue
        if not sight.underground:
            near = np.sort(tree.query(shapely.box(*ground_bounds(sight))))
            shapes = [visible_outline(sight, outlines[n], seen) for n in near if (seen := appearance(sight, draped[n]))]
            found.append((sight, [shape for shape in shapes if shape]))
    return found


def with_faults(shapes, side_px, rng) -> tuple[list, np.ndarray]:
    """Outlines move and grow by about a pixel, a sixth score under the threshold, and a view has one false alarm."""
    frame, false = shapely.box(0, 0, side_px, side_px), shapely.Point(rng.uniform(0, side_px, 2)).buffer(side_px / 30)
    moved = [shapely.affinity.translate(shape, *rng.normal(0, 1, 2)).buffer(rng.normal(0, 0.7)) for shape in shapes]
    kept = [part for shape in [*moved, false] if (part := areas_of(shape & frame)).area]
    return kept, rng.normal(0.7, 0.2, len(kept)).clip(0.01, 1)


def fused(surface, seen, faults: bool) -> list:
    rng, found = np.random.default_rng(0), []
    for index, (sight, exact) in enumerate(seen):
        shapes, scores = with_faults(exact, sight.camera.view.width_px, rng) if faults else (exact, 1.0)
        found.append(cast_boxes(sight, Boxes.of(shapely.bounds(shapes), score=scores, outline=shapes), index))
    views, bounds = [sight.camera.view for sight, _ in seen], np.array([ground_bounds(sight) for sight, _ in seen])
    return fuse_on_ground(Evidence(surface, views, bounds, *join_casts(found)), THRESHOLD)


def cases(data: Path):
    """Yield a name, the terrain, the area, the true outlines and the views."""
    scars = [shape_of(site) for site in read_sites(data / "iburi/landslides.gpkg", where="kind=scar")]
    area = shapely.box(*transform_bounds(32654, 4326, *iburi_bounds("train")[:2], *iburi_bounds("val")[2:]))
    for overlap in (0, 0.1, 0.25):
        views = grid_plan(area, CameraSettings(IBURI_RANGE_M, 60, 256, 256), ["ortho"], overlap)[0].views
        yield f"iburi, from above, overlap {overlap:g}", level_ground(), area, scars, views
    for name in ("jinsha_a", "jinsha_b"):
        surface = open_dem(data / name / "dsm.tif")
        area = shapely.box(*surface.grid.bounds)
        outlines = [shape_of(site) for site in read_sites(data / name / "landslides.gpkg")]
        for kind, words in (("ortho", "from above"), ("multi", "six views")):
            views = grid_plan(area, CameraSettings(300, 60, 256, 256), [kind], None)[0].views
            yield f"{name}, {words}", surface, area, outlines, views


def main() -> None:
    rows = []
    for name, surface, area, outlines, views in cases(arguments(__doc__).parse_args().data):
        seen, matcher = true_views(surface, views, outlines), InventoryMatcher(outlines, area)
        for faults in (False, True):
            found = [each for each in fused(surface, seen, faults) if area.contains(each.outline.centroid)]
            counts, scores = (
                matcher.scores(matcher.match([each.outline for each in found])),
                assess_area(matcher, found, THRESHOLD).scores,
            )
            figures = f"{counts.tp} of {counts.tp + counts.fn}", counts.fp, f"{scores.iou:.2f}", f"{scores.ratio:.2f}"
            rows.append([name, "with faults" if faults else "exact", *figures])
    print(table(["Views", "Outlines", "Found", "False", "Area IoU", "Area ratio"], rows))


if __name__ == "__main__":
    main()
