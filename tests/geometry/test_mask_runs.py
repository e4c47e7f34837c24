import numpy as np
import pytest
import shapely

from tests.metrics.cases import drawn_by_pycocotools
from yaop.geometry.tracing import filled, mask_of, run_lengths_of, traced
from yaop.records.outline_column import Outlines

HEIGHT, WIDTH = 37, 45


def pixels_of(masks, row):
    edges = masks.edges[masks.first[row] : masks.end[row]]
    return (np.searchsorted(edges, np.arange(HEIGHT * WIDTH), "right") % 2 == 1).reshape(WIDTH, HEIGHT).T


def awkward_shape(rng):
    """Polygons with holes that cross themselves, each other and the image's edge, on grids that make ties."""

    def ring():
        step = rng.choice([1, 0.5, 0.1, 1e-6])
        return (rng.uniform(-8, 52, 2) + rng.normal(0, rng.choice([1, 15]), (rng.integers(3, 9), 2))) // step * step

    parts = [shapely.Polygon(ring(), [ring() for _ in range(rng.integers(2))]) for _ in range(rng.integers(1, 4))]
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)


@pytest.mark.parametrize("seed", range(4))
def test_polygons_and_run_lengths_give_the_pixels_that_pycocotools_draws(seed):
    rng = np.random.default_rng(seed)
    shapes = [awkward_shape(rng) for _ in range(150)] + [shapely.Polygon(), shapely.box(-9, -9, 99, 99)]
    shapes += [traced(rng.random((HEIGHT, WIDTH)) < share) for share in (0.2, 0.5, 0.9)]
    expected = [drawn_by_pycocotools(shape, HEIGHT, WIDTH) for shape in shapes]
    for shape, mask, runs in zip(shapes, expected, Outlines.of_masks(expected).stored, strict=True):
        assert run_lengths_of(shape, HEIGHT, WIDTH) == runs
        assert (filled(shape, HEIGHT, WIDTH) == mask).all()
        assert (mask_of(runs) == mask).all()
    for outlines in (Outlines.of_shapes(shapes), Outlines.of_masks(expected)):
        masks = outlines.masks(np.tile([HEIGHT, WIDTH], (len(shapes), 1)))
        for row, mask in enumerate(expected):
            assert (pixels_of(masks, row) == mask).all()
            y, x = np.nonzero(mask)
            assert masks.area[row] == len(x)
            assert masks.xyxy[row].tolist() == ([x.min(), y.min(), x.max() + 1, y.max() + 1] if len(x) else [0] * 4)


def test_work_that_is_shared_between_threads_gives_the_same_masks():
    rng = np.random.default_rng(0)
    mask = rng.random((HEIGHT, WIDTH)) < 0.5
    outlines = Outlines.of_stored([traced(mask).wkb, None, *Outlines.of_masks([mask]).stored] * 300)
    masks = outlines.masks(np.tile([HEIGHT, WIDTH], (900, 1)))
    assert masks.area.tolist() == [mask.sum(), 0, mask.sum()] * 300
    assert (pixels_of(masks, 897) == mask).all()


def test_damaged_outlines_are_marked_and_never_read_beyond_their_end():
    whole = shapely.MultiPolygon([shapely.box(1, 1, 9, 9), shapely.box(11, 1, 19, 9)]).wkb
    damaged = [whole[:length] for length in range(1, len(whole))] + [shapely.Point(1, 2).wkb]
    damaged += [{"size": [HEIGHT, WIDTH], "counts": counts} for counts in (b"12", b"~", b"o" * 40, b"1O")]
    masks = Outlines.of_stored(damaged).masks(np.tile([HEIGHT, WIDTH], (len(damaged), 1)))
    assert np.isnan(masks.area).all()
