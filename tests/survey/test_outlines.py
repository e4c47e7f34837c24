"""Surveys with a detector that returns masks."""

import cv2
import numpy as np
import pytest
import shapely

import yaop
from tests.capture.scenes import RED, degrees, ridge, write_inventory, write_raster
from tests.survey.scenes import OUTLINER, ellipse, in_metres, masks_of, red_boxes, red_labels, red_masks
from yaop.survey.evidence import Candidate
from yaop.survey.run_survey import run_survey
from yaop.survey.survey_findings import _rounded

GREEN = (70, 130, 80)


def write_shapes(folder, shapes, heights=None, half_m=400, shades=None, has_data=None):
    """Paint shapes, in metres, on green ground. Returns the options that survey it with frames of 173 m."""

    def colours(east, north):
        bands = np.zeros((3, *east.shape), np.uint8) + np.array(GREEN, np.uint8)[:, None, None]
        for index, shape in enumerate(shapes):
            bands[:, shapely.contains_xy(shape, east, north)] = np.c_[list(shades[index] if shades else RED)]
        return bands * has_data(east, north) if has_data else bands

    imagery = write_raster(folder / "ortho.tif", colours, cell_m=2, half_m=half_m, nodata=0)
    dem = heights and write_raster(folder / "dem.tif", heights, cell_m=10, half_m=half_m)
    return {"imagery": imagery, "dem": dem, "range_m": 150, "size": "96"}


def by_hue(images):
    """Outline red and blue ground separately, even where they touch."""
    found = []
    for image in images:
        marked, is_red = (image[..., 1] < 80) & (image.max(axis=2) > 110), image[..., 0] > image[..., 2]
        red, blue = (cv2.connectedComponents((marked & hue).astype(np.uint8))[1] for hue in (is_red, ~is_red))
        found.append(masks_of(red + (blue > 0) * (blue + 1000)))
    return found


def outlines(model, folder, **options):
    survey = run_survey(model, folder / "out", **options)
    shapes = np.array([finding.outline for finding in survey.findings], object)
    assert shapely.is_valid(shapes).all()
    assert shapely.union_all(shapes).area == pytest.approx(shapely.area(shapes).sum(), rel=1e-9)
    return [in_metres(shape) for shape in shapes]


def iou(first, second):
    return (first & second).area / (first | second).area


def best_ious(found, shapes):
    return [max(iou(one, shape) for one in found) for shape in shapes]


def random_scars(rng, count, half_m):
    """Bent, branching and ring-shaped landslides of up to several frames, at least 10 m apart."""
    scars = []
    while len(scars) < count:
        path = rng.uniform(-half_m, half_m, 2) + rng.normal(0, rng.choice([15, 110]), (rng.integers(2, 6), 2)).cumsum(0)
        scar = shapely.LineString(path).buffer(rng.uniform(7, 16))
        if np.abs(scar.bounds).max() < half_m and all(scar.distance(other) > 10 for other in scars):
            scars.append(scar)
    return scars


@pytest.mark.parametrize(("seed", "overlap"), [(0, 0), (1, 0.1), (2, 0.1), (3, 0.5)])
def test_landslides_of_any_shape_come_out_once_across_frames_blocks_and_tiles(tmp_path, monkeypatch, seed, overlap):
    monkeypatch.setattr("yaop.survey.blocks._VIEWS_PER_BLOCK", 8)
    scars = random_scars(np.random.default_rng(seed), 14, 380)
    found = outlines(red_masks, tmp_path, overlap=overlap, **write_shapes(tmp_path, scars))
    assert len(found) == len(scars) and min(best_ious(found, scars)) > 0.85
    assert sum(one.area for one in found) == pytest.approx(sum(scar.area for scar in scars), rel=0.03)
    assert all(one.geom_type == "Polygon" for one in found)


def test_oblique_views_outline_a_ring_a_crest_and_a_long_landslide(tmp_path):
    ring = ellipse(-120, -170, 60, 55) - ellipse(-120, -170, 28, 25)
    shapes = [ring, ellipse(100, 0, 25, 70), ellipse(0, 170, 220, 22)]
    found = outlines(
        red_masks, tmp_path, **write_shapes(tmp_path, shapes, ridge, 260) | {"range_m": 250, "size": "128"}
    )
    assert len(found) == 3 and min(best_ious(found, shapes)) > 0.85
    assert sorted(len(one.interiors) for one in found) == [0, 0, 1]


@pytest.mark.parametrize(("heights", "careless"), [(None, 0), (ridge, 4)], ids=["from above", "oblique"])
def test_neighbours_that_touch_stay_apart_though_a_few_views_join_them(tmp_path, heights, careless):
    shapes = [shapely.box(-200, -200, 200, -170), shapely.box(-150, -170, 170, -140), shapely.box(0, -140, 40, -100)]
    ground = write_shapes(tmp_path, shapes, heights, 250, [RED, (30, 30, 230), RED])

    def detect(images):
        joined = [
            masks_of(cv2.connectedComponents(((im[..., 1] < 80) & (im.max(2) > 110)).astype(np.uint8))[1])
            for im in images
        ]
        return [joined[i] if careless and i % careless == 0 else apart for i, apart in enumerate(by_hue(images))]

    found = outlines(detect, tmp_path, **ground | {"range_m": 200})
    assert len(found) == 3 and min(best_ious(found, shapes)) > 0.8


def test_the_default_threshold_is_the_models_and_weak_alternatives_add_nothing(tmp_path):
    sure, weak = ellipse(-80, 0, 40, 30), ellipse(80, 0, 12, 12)

    def detect(images):
        found = []
        for image in images:
            own = masks_of(red_labels(image))
            for box, mask in zip(own["boxes"], own["masks"], strict=True):
                box[4] = 0.55 if image[mask][:, 2].mean() < 60 else 0.45
            wider = [cv2.dilate(mask.astype(np.uint8), np.ones((5, 5))) > 0 for mask in own["masks"]]
            boxes = own["boxes"] + [[*box[:4], 0.2, 0] for box in own["boxes"]]
            found.append({"boxes": boxes, "masks": np.array([*own["masks"], *wider]).reshape(-1, 96, 96)})
        return found

    ground = write_shapes(tmp_path, [sure, weak], half_m=200, shades=[RED, (230, 30, 100)])
    survey = run_survey(detect, tmp_path / "default", **ground)
    assert (survey.min_score, [(each.confidence, each.outlined_by) for each in survey.findings]) == (
        0.5,
        [(0.55, "detect")],
    )
    found = outlines(detect, tmp_path, min_score=0.15, **ground)
    assert len(found) == 2 and iou(found[0], sure) > 0.9


def test_mistakes_at_the_rims_of_frames_and_in_a_minority_of_views_are_not_reported(tmp_path):
    def detect(images):
        labels = np.zeros((96, 96), int)
        labels[40:50, :8] = 1
        return [masks_of(labels)] * len(images)

    ground = write_shapes(tmp_path, [], half_m=300)
    found = outlines(detect, tmp_path, area=(*degrees(-200, -200), *degrees(200, 200)), overlap=0.25, **ground)
    # Only the westernmost frames have no neighbour that sees their western rim.
    assert all(one.bounds[2] < -190 for one in found)


@pytest.mark.parametrize("with_masks", [False, True], ids=["boxes", "outlines"])
def test_nothing_is_found_on_ground_with_no_data(tmp_path, with_masks):
    at_edge, inside = ellipse(45, 100, 30, 30), ellipse(-100, -100, 30, 30)
    ground = write_shapes(tmp_path, [at_edge, inside], half_m=200, has_data=lambda east, north: east < 60)

    def detect(images):
        found = []
        for image in images:
            red = cv2.dilate(red_labels(image).astype(np.uint8), np.ones((3, 3)))
            own = masks_of(np.where(red > 0, red, 99 * ~image.any(axis=2)))
            found.append(own if with_masks else own["boxes"])
        return found

    found = outlines(detect, tmp_path, **ground)
    assert len(found) == 2 and max(one.bounds[2] for one in found) == pytest.approx(60, abs=2)


def test_a_landslide_that_crosses_the_edge_of_the_area_is_whole(tmp_path):
    scar = ellipse(0, 0, 30, 30)
    ground = write_shapes(tmp_path, [scar], half_m=200)
    (found,) = outlines(red_masks, tmp_path, area=(*degrees(-200, -60), *degrees(-10, 60)), **ground)
    assert iou(found, scar) > 0.9


def test_boxes_without_masks_are_still_fused_beside_outlines(tmp_path):
    def detect(images):
        small = [[box for box in boxes if box[2] - box[0] < 20] for boxes in red_boxes(images)]
        return [boxes or outlined for boxes, outlined in zip(small, red_masks(images), strict=True)]

    ground = write_shapes(tmp_path, [ellipse(-110, -110, 12, 12), ellipse(110, 110, 40, 40)], half_m=200)
    findings = run_survey(
        detect, tmp_path / "out", overlap=0, into=tmp_path / "dataset", **ground | {"range_m": 200}
    ).findings
    assert sorted((each.area_m2 > 2000, each.outlined_by) for each in findings) == [(False, None), (True, "detect")]
    sites = yaop.open_dataset(tmp_path / "dataset").sites
    assert {site.id: site.outlined_by for site in sites} == {each.site_id: each.outlined_by for each in findings}


def test_area_figures_against_an_inventory_and_resuming(cli, tmp_path):
    """4,000 m² are painted and 6,000 m² are mapped, of which 2,000 m² are shared. A point's finding is left out."""
    painted = [shapely.box(-150, -150, -50, -110), shapely.box(100, 100, 140, 140)]
    mapped = [shapely.box(-100, -150, 0, -110), shapely.box(-60, -150, 0, -110), shapely.box(50, 0, 100, 40)]
    sites = {
        str(n): shapely.transform(shape, degrees, interleaved=False)
        for n, shape in enumerate([*mapped, shapely.Point(120, 120)])
    }
    ground = write_shapes(tmp_path, painted, half_m=200)
    command = [
        "survey",
        OUTLINER,
        "--imagery",
        ground["imagery"],
        "--range",
        150,
        "--size",
        192,
        "-o",
        tmp_path / "out",
    ]
    command += ["--inventory", write_inventory(tmp_path / "sites.geojson", sites), "--json"]
    first, files = cli(*command).json, (tmp_path / "out/landslides.geojson").read_bytes()
    expected = {"iou": 2 / 8, "precision": 2 / 4, "recall": 2 / 6, "f1": 4 / 10, "ratio": 4 / 6}
    assert first["area"] == pytest.approx(expected, abs=0.03)
    assert all(low < expected[name] < high for name, (low, high) in first["assessment"]["by_area"]["intervals"].items())
    assert cli(*command).json == first | {"resumed_blocks": 1}
    assert (tmp_path / "out/landslides.geojson").read_bytes() == files


def test_an_outline_that_rounding_would_spoil_is_mended():
    thin_waist = shapely.Polygon([(0, 0), (1e-4, 0), (5e-5, 2e-8), (1e-4, 1e-4), (0, 1e-4), (4.999e-5, 2e-8)])
    (outline,) = _rounded([Candidate(thin_waist, 1, 0, np.array([0]), 1)])
    assert outline.is_valid and outline.area == pytest.approx(thin_waist.area, rel=0.01)
