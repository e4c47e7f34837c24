from dataclasses import dataclass

import cv2
import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from affine import Affine
from pyproj import Transformer

import yaop
from yaop.detectors.fused import FusedDetector
from yaop.detectors.loading import load_detector
from yaop.detectors.recipe import FusionSettings
from yaop.evaluation.prediction_sources import read_predictions
from yaop.formats.pictures import encode
from yaop.geometry.tracing import filled, mask_of, traced
from yaop.records.boxes import Boxes


def patches(mask):
    count, numbered = cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)
    return [numbered == number for number in range(1, count)]


def bright_masks(images):
    results = []
    for image in images:
        masks = patches(image[..., 0] > 200)
        boxes = [[x, y, x + w, y + h, 0.9, 0] for x, y, w, h in (cv2.boundingRect(m.view(np.uint8)) for m in masks)]
        results.append({"boxes": boxes, "masks": masks})
    return results


@dataclass
class BrightShapes:
    name = "shapes"
    classes = min_score = None

    def detect(self, images):
        found = [(n, traced(mask)) for n, image in enumerate(images) for mask in patches(image[..., 0] > 200)]
        shapes = [shape for _, shape in found]
        return Boxes.of([one.bounds for one in shapes], image_id=[n for n, _ in found], category_id=0, outline=shapes)


def picture(mask):
    return np.repeat(mask[..., None], 3, axis=2) * np.uint8(255)


def masks_in(boxes, shape):
    return [
        mask_of(one) if isinstance(one, dict) else filled(shapely.from_wkb(one), *shape) for one in boxes.outline.stored
    ]


def assert_finds(boxes, mask):
    assert sorted(one.tobytes() for one in masks_in(boxes, mask.shape)) == sorted(m.tobytes() for m in patches(mask))
    np.testing.assert_array_equal(boxes.xyxy, shapely.bounds(boxes.shapes))


def scars():
    """A U that is larger than a tile and has a hole, a long diagonal, a small one in its box, and one in the corner."""
    mask = np.zeros((200, 260), np.uint8)
    mask[10:190, 10:100], mask[10:160, 35:75], mask[170:180, 50:60] = 1, 0, 0
    cv2.line(mask, (120, 10), (250, 150), 1, 9)
    mask[20:30, 200:215] = mask[190:, 245:] = 1
    return mask.astype(bool)


@pytest.mark.parametrize("detector", [bright_masks, BrightShapes()])
@pytest.mark.parametrize("options", [{"flips": 8}, {"tile_px": 64}, {"tile_px": 100, "flips": 2}])
def test_outlines_come_back_whole_from_tiles_and_flips(detector, options):
    images = [scars(), scars()[:50, :90]]
    found = load_detector(detector, **options).detect([picture(mask) for mask in images])
    for index, mask in enumerate(images):
        assert_finds(found[found.image_id == index], mask)


@pytest.mark.parametrize("seed", range(4))
def test_ragged_outlines_have_no_seams(seed):
    mask = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(150, 170)), None, 5) > 0.02
    assert_finds(load_detector(bright_masks, tile_px=64).detect([picture(mask)]), mask)


def test_neighbours_that_share_a_bank_stay_apart_across_tiles():
    def by_colour(images):
        halves = ([bright_masks([image[..., [band] * 3]])[0] for band in (0, 1)] for image in images)
        return [{key: red[key] + green[key] for key in red} for red, green in halves]

    image = np.zeros((100, 200, 3), np.uint8)
    image[30:50, 10:190, 0] = image[50:60, 10:190, 1] = 255
    found = load_detector(by_colour, tile_px=64).detect([image])
    assert sorted(shapely.area(found.shapes)) == [1800, 3600]


def test_a_fused_model_keeps_the_outlines_of_its_members():
    def only_boxes(images):
        return [result["boxes"] for result in bright_masks(images)]

    members = [load_detector(one) for one in (bright_masks, BrightShapes(), only_boxes)]
    fused = FusedDetector("all", ("landslide",), None, members, FusionSettings(members=("a", "b")), 0.5)
    assert_finds(fused.detect([picture(scars())]), scars())


@pytest.mark.parametrize("suffix", [".parquet", ".json"])
@pytest.mark.parametrize("detector", [bright_masks, BrightShapes()])
def test_outlines_are_written_and_read_again(tmp_path, detector, suffix):
    (tmp_path / "a.png").write_bytes(encode(picture(scars()), ".png"))
    for _ in range(2):
        yaop.predict(detector, tmp_path / "a.png", tmp_path / f"found{suffix}", tile_px=100)
    found = read_predictions(tmp_path / f"found{suffix}").boxes
    assert_finds(found, scars())
    assert detector is not bright_masks or all(isinstance(one, dict) for one in found.outline.stored)


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson"])
def test_a_rasters_outlines_become_a_map(tmp_path, suffix):
    def with_faint_box(images):
        found = bright_masks(images)
        return [
            {"boxes": [*one["boxes"], [1, 1, 3, 3, 0.1, 0]], "masks": [*one["masks"], image[..., 0] * 0]}
            for one, image in zip(found, images, strict=True)
        ]

    raster, output, place = tmp_path / "a.tif", tmp_path / f"map{suffix}", Affine(2, 0, 5e5, 0, -2, 4e6)
    with rasterio.open(raster, "w", "GTiff", 260, 200, 3, "EPSG:32649", place, "uint8") as file:
        file.write(picture(scars()).transpose(2, 0, 1))
    assert len(yaop.predict(lambda images: [[] for _ in images], raster, output).boxes) == 0
    assert_finds(yaop.predict(with_faint_box, raster, output, tile_px=100).boxes, scars())
    _, _, shapes, (_, confidence, kind, area_m2) = pyogrio.raw.read(output)
    to_utm = Transformer.from_crs(4326, 32649, always_xy=True).transform
    in_pixels = shapely.transform(shapely.from_wkb(shapes), lambda *xy: ~place @ to_utm(*xy), interleaved=False)
    assert shapely.union_all(in_pixels).symmetric_difference(traced(scars())).area < 0.01
    assert (confidence.tolist(), set(kind)) == ([0.9] * 4, {"outline"})
    assert area_m2.sum() == pytest.approx(4 * scars().sum() / 0.9996**2, rel=1e-4)

    output.write_text('{"type": "FeatureCollection", "features": []}')
    with pytest.raises(yaop.InputError, match="is not a map of predictions"):
        yaop.predict(bright_masks, raster, output)
    with pytest.raises(yaop.InputError, match="is not one georeferenced raster"):
        yaop.predict(bright_masks, tmp_path, tmp_path / f"other{suffix}")


def test_a_csv_file_says_that_it_has_no_outlines(tmp_path, caplog):
    (tmp_path / "a.png").write_bytes(encode(picture(scars()), ".png"))
    yaop.predict(bright_masks, tmp_path / "a.png", tmp_path / "found.csv")
    assert "cannot hold their 4 outlines" in caplog.text


@pytest.mark.parametrize("options", [{}, {"flips": 2}, {"tile_px": 100}])
def test_a_mask_of_the_wrong_size_is_refused(tmp_path, options):
    def small(images):
        return [{"boxes": [[2, 2, 9, 9, 0.9, 0]], "masks": np.ones((1, 32, 48), bool)} for _ in images]

    (tmp_path / "a.png").write_bytes(encode(picture(scars()), ".png"))
    with pytest.raises(yaop.InputError, match=r"(?s)small, image 1 of a batch, box 1: the mask is 48 px wide.*a\.png"):
        yaop.predict(small, tmp_path / "a.png", **options)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"masks": np.ones((2, 8, 8))}, "number of masks is 2"),
        ({"masks": np.ones((8, 8))}, r"mask 1 has the shape \(8,\)"),
        ({"masks": np.full((1, 8, 8), -3.0)}, "For logits"),
        ({"masks": np.full((1, 8, 8), np.nan)}, "values from nan"),
        ({"masks": 3}, "the masks are a"),
        ({"mask": np.ones((1, 8, 8))}, "a dict with the keys"),
    ],
)
def test_a_functions_bad_masks_are_refused(extra, message):
    detector = load_detector(lambda images: [{"boxes": [[2, 2, 6, 6, 0.9, 0]], **extra}])
    with pytest.raises(yaop.InputError, match=f"image 1 of a batch: .*{message}"):
        detector.detect([np.zeros((8, 8, 3), np.uint8)])
