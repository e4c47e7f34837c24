import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine

import yaop
from yaop.formats.pictures import encode

# Small, on a seam between tiles, wider than the overlap of two tiles, and in the last corner.
BLOBS = [(10, 10, 30, 25), (85, 60, 115, 110), (150, 200, 215, 230), (380, 270, 400, 300)]


def bright_blobs(images):
    assert all(max(image.shape) <= 100 for image in images)
    stats = [cv2.connectedComponentsWithStats((image[..., 0] > 200).astype(np.uint8))[2][1:] for image in images]
    return [np.array([[x, y, x + w, y + h, 0.9, 0] for x, y, w, h, _ in rows]).reshape(-1, 6) for rows in stats]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_each_object_in_a_large_image_comes_out_once_and_whole(tmp_path, suffix):
    pixels, path = np.full((300, 400, 3), 60, np.uint8), tmp_path / f"large{suffix}"
    for x1, y1, x2, y2 in BLOBS:
        pixels[y1:y2, x1:x2] = 255
    if suffix == ".png":
        path.write_bytes(encode(pixels, suffix))
    else:
        with rasterio.open(
            path, "w", "GTiff", 400, 300, 3, "EPSG:32649", Affine(1, 0, 5e5, 0, -1, 4e6), "uint8"
        ) as file:
            file.write(pixels.transpose(2, 0, 1))
    assert sorted(map(tuple, yaop.predict(bright_blobs, path, tile_px=100).boxes.xyxy)) == BLOBS


def test_a_small_raster_needs_no_tiles_and_a_damaged_one_is_named(tmp_path):
    pixels, path = np.full((3, 40, 80), 60, np.uint8), tmp_path / "chip.tif"
    pixels[:, 10:25, 50:70] = 255
    with rasterio.open(path, "w", "GTiff", 80, 40, 3, "EPSG:32649", Affine(1, 0, 5e5, 0, -1, 4e6), "uint8") as file:
        file.write(pixels)
    assert yaop.predict(bright_blobs, path).boxes.xyxy.tolist() == [[50, 10, 70, 25]]
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(yaop.InputError, match=r"chip\.tif cannot be read"):
        yaop.predict(bright_blobs, path)
