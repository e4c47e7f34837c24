"""How well the outline assistant's outlines match people's, in pictures and on the ground.

Each patch of a mask gives one true box. On the Jinsha sets, the inventory's box in one view stands in for the user.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace as with_fields
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import shapely
import torch
from msgspec.structs import replace

import yaop
from benchmarks.speed import timing
from yaop.curation.labelling.outline_proposals import outline_label_in
from yaop.curation.labelling.site_editing import outline_site_in
from yaop.curation.outlining.assistant import EllipseAssistant
from yaop.curation.outlining.sam import SamAssistant
from yaop.dataset.site_labels import outlines_of
from yaop.dataset.site_shapes import is_cut
from yaop.detectors.networks.device import pick_device
from yaop.formats.pictures import read_pixels
from yaop.geometry.tracing import filled, traced
from yaop.records.rows import Label
from yaop.records.table import Table

SETS = ("bijie/valid", "sichuan", "jinsha_b")
SMALLEST_PX = 30
"""Patches of a mask with fewer pixels are specks, and are left out."""
TILE_PX, COLUMNS = 224, 8


def true_boxes(folder: Path) -> Iterator[tuple[np.ndarray, tuple, np.ndarray]]:
    """Yield the picture, the box and the mask of each patch in a folder of `images` and `masks`, in a seeded order."""
    for path in np.random.default_rng(0).permutation(sorted((folder / "masks").glob("*.png"))):
        count, patches, stats, _ = cv2.connectedComponentsWithStats(read_pixels(path).any(axis=2).view(np.uint8))
        pixels = read_pixels(folder / "images" / f"{path.stem}.jpg")
        for patch in range(1, count):
            x, y, width, height, area = stats[patch].tolist()
            if area >= SMALLEST_PX:
                yield pixels, (x, y, x + width, y + height), patches == patch


def float32_assistant() -> SamAssistant:
    """Return SAM as it runs on a laptop whose processor has no bfloat16."""
    return SamAssistant(None, with_fields(pick_device("cpu"), dtype=torch.float32))


def tile(pixels: np.ndarray, truth: shapely.Geometry, found: shapely.Geometry | None, iou: float) -> np.ndarray:
    """Draw the true outline in cyan and the assistant's in yellow, for a contact sheet."""
    low, high = np.reshape(truth.bounds, (2, 2))
    scale = TILE_PX / (1.4 * (high - low).max())
    shift = TILE_PX / 2 - (low + high) / 2 * scale
    picture = cv2.warpAffine(pixels, np.column_stack([scale * np.eye(2), shift + scale / 2]), (TILE_PX, TILE_PX))
    for shape, colour in ((truth, (0, 255, 255)), (found, (255, 255, 0))):
        rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(shape)))
        cv2.polylines(picture, [np.int32(ring * scale + shift) for ring in rings], True, colour, 1, cv2.LINE_AA)
    return cv2.putText(picture, f"{iou:.2f}", (4, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)


def interval(values: np.ndarray, statistic=np.mean) -> str:
    """Return a statistic with its 95% bootstrap interval."""
    resampled = statistic(np.random.default_rng(0).choice(values, (2000, len(values))), axis=1)
    return "{:.3f} ({:.3f} to {:.3f})".format(statistic(values), *np.percentile(resampled, [2.5, 97.5]))


def in_pictures(folder: Path, most: int | None, tiles: list[np.ndarray]) -> str:
    """Return a table of the IoU with the true mask, from a box and from a click at the patch's innermost point."""
    sam, scores = float32_assistant(), []
    for pixels, box, mask in islice(true_boxes(folder), most):
        depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)
        y, x = np.add(np.unravel_index(depth.argmax(), depth.shape), -0.5)
        found = sam.outline(pixels, box), sam.outline(pixels, inside=[(x, y)]), EllipseAssistant().outline(pixels, box)
        masks = [filled(outline or shapely.Polygon(), *mask.shape) for outline in found]
        scores.append([((one & mask).sum() / (one | mask).sum(), one.sum() / mask.sum()) for one in masks])
        tiles.append(tile(pixels, traced(mask), found[0], scores[-1][0][0]))
    rows = [
        [name, len(iou), interval(iou), f"{np.median(iou):.3f}", (iou < 0.5).sum(), f"{np.median(ratio):.2f}"]
        for name, (iou, ratio) in zip(("SAM, box", "SAM, click", "Ellipse"), np.moveaxis(scores, 0, 2), strict=True)
    ]
    return timing.table(["Outline", "Landslides", "Mean IoU", "Median IoU", "Below 0.5", "Median area ratio"], rows)


def site_from_box(folder: Path, true_label: Label, assisted: bool) -> tuple[shapely.Geometry, Label]:
    """Draw one box in a dataset with no sites, and outline it with the two calls that the App's action makes."""
    dataset = yaop.open_dataset(folder)
    box = replace(true_label, site_id=None, origin="drawn", outline=None, crowd=False, visible=None)
    dataset.sites, dataset.labels = dataset.sites.without(dataset.sites.column("id")), Table.of(Label, [box])
    if assisted:
        box = outline_label_in(dataset, box.id)
    site = outline_site_in(dataset, box.id).site
    return outlines_of(dataset.sites)[site], box


def on_the_ground(data: Path, tiles: list[np.ndarray]) -> str:
    """Return a table of the IoU on the ground between each site of an inventory and its outline from one box."""
    inventory, dem, rows = data / "landslides.gpkg", data / "dsm.tif", []
    with tempfile.TemporaryDirectory() as work:
        plan, folder = Path(work, "plan.csv"), Path(work, "views")
        yaop.plan_views(plan, sites=inventory, dem=dem, range_m=300, size="640x640", views="ortho,optimal")
        yaop.render(plan, folder, imagery=data / "ortho.tif", dem=dem)
        yaop.add_sites(folder, inventory)
        dataset = yaop.open_dataset(folder)
        truth, images = outlines_of(dataset.sites), dataset.images.by_id
        own = [label for label in dataset.labels if images[label.image_id].view.target == label.site_id]
        for kind, assisted in ((kind, assisted) for kind in ("optimal", "ortho") for assisted in (True, False)):
            scores = []
            for label in own:
                if (image := images[label.image_id]).view.kind != kind or is_cut(label, image):
                    continue
                (found, box), true = site_from_box(folder, label, assisted), truth[label.site_id]
                # Ratios of areas are the same in degrees as in metres, since one site is small.
                scores.append(((found & true).area / (found | true).area, found.area / true.area))
                if assisted:
                    shapes = shapely.from_wkb([label.outline, box.outline])
                    tiles.append(tile(read_pixels(dataset.pixels_path(image)), *shapes, scores[-1][0]))
            iou, ratio = np.transpose(scores)
            name, fitting = "SAM" if assisted else "Ellipse", f"{len(iou)} of {len(truth)}"
            rows.append([kind, name, fitting, interval(iou, np.median), f"{iou.min():.3f}", f"{np.median(ratio):.2f}"])
    return timing.table(["View", "Outline", "Sites in frame", "Median ground IoU", "Lowest", "Median area ratio"], rows)


def write_sheet(path: Path, tiles: list[np.ndarray]) -> None:
    """Write the tiles as one picture."""
    tiles = tiles + [np.zeros_like(tiles[0])] * (-len(tiles) % COLUMNS)
    sheet = np.vstack([np.hstack(tiles[first : first + COLUMNS]) for first in range(0, len(tiles), COLUMNS)])
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), sheet[..., ::-1])


def main() -> None:
    """Print a table for each set."""
    parser = timing.arguments(__doc__)
    parser.add_argument("sets", nargs="*", default=SETS, help="folders inside --data")
    parser.add_argument("--most", type=int, help="use only this many boxes of each set of masks")
    parser.add_argument("--sheets", type=Path, help="write a contact sheet of each set into this folder")
    options = parser.parse_args()
    for name in options.sets:
        folder, tiles = options.data / name, []
        posed = (folder / "dsm.tif").exists()
        print(f"\n{name}\n\n{on_the_ground(folder, tiles) if posed else in_pictures(folder, options.most, tiles)}")
        if options.sheets:
            write_sheet(options.sheets / f"{name.replace('/', '-')}.png", tiles)


if __name__ == "__main__":
    main()
