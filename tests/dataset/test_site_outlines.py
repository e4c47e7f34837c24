"""Outlines from sites into views, and from views back to sites."""

import shutil

import numpy as np
import pytest
import shapely
from msgspec.structs import replace

import yaop
from tests.capture.scenes import (
    degrees,
    outline,
    rendered_dataset,
    view_at,
    write_inventory,
    write_views,
)
from yaop.dataset.site_placing import place_labels
from yaop.dataset.truth_selection import truth_of
from yaop.formats.pictures import read_pixels
from yaop.geometry.tracing import filled
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Label, Site
from yaop.records.table import Table

NO_OUTLINE = {"outline": None, "outline_state": None, "outlined_by": None}
MODELS = {"outlined_by": "a-model", "outline_state": "proposed"}


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    return yaop.open_dataset(rendered_dataset(tmp_path_factory.mktemp("outlines")))


@pytest.fixture
def blank(surveyed):
    """The same views in memory, with no labels and no sites."""
    return emptied(yaop.open_dataset(surveyed.root))


def emptied(dataset):
    dataset.labels, dataset.sites = Table.of(Label), Table.of(Site)
    return dataset


def label_in(dataset, view):
    """The label of the site on the plain."""
    (image,) = dataset.images.where(dataset.images.has("name", [f"{view}.jpg"]))
    (label,) = (label for label in dataset.labels if label.image_id == image.id)
    return label


def draw(dataset, surveyed, view, number=1, **fields):
    label = replace(label_in(surveyed, view), **{"id": number, "origin": "drawn", "site_id": None} | fields)
    dataset.labels = dataset.labels.upsert([label])
    return label


def iou(first, second):
    first, second = (shapely.from_wkb(one) if isinstance(one, bytes) else one for one in (first, second))
    return (first & second).area / (first | second).area


def marks(dataset):
    return {(x.state, x.outline_state, x.outlined_by) for x in dataset.labels if x.origin == "projected" and x.outline}


def test_outlines_cover_the_painted_landslides_in_every_view(surveyed):
    for image in surveyed.images:
        red = read_pixels(surveyed.pixels_path(image))[..., 0] > 150
        shapes = [shapely.from_wkb(label.outline) for label in surveyed.labels if label.image_id == image.id]
        found = filled(shapely.union_all(shapes), 160, 160) if shapes else np.zeros_like(red)
        assert (found & red).sum() >= 0.85 * (found | red).sum()
    points = shapely.get_coordinates(shapely.from_wkb(surveyed.labels.column("outline")))
    assert (points == points.round(1)).all() and len(points) < 60 * len(surveyed.labels)


def test_a_dataset_of_boxes_gains_outlines_and_keeps_its_decisions(surveyed, tmp_path):
    folder = shutil.copytree(surveyed.root, tmp_path / "set")
    inventory = surveyed.root.parent / "scene/sites.geojson"
    moved, dismissed, refused = (label_in(surveyed, f"plain_{pose}") for pose in ("0_0", "0_45", "120_30"))
    moved = replace(moved, origin="drawn", x1=moved.x1 + 3, **NO_OUTLINE)
    decided = [moved, replace(dismissed, state="dismissed", **NO_OUTLINE), replace(refused, outline_state="dismissed")]
    with yaop.edit_dataset(folder) as dataset:
        dataset.labels = Table.of(Label, (replace(label, **NO_OUTLINE) for label in dataset.labels)).upsert(decided)
    assert yaop.add_sites(folder, inventory).outlines_proposed == 1
    dataset = yaop.open_dataset(folder)
    ids, labels = [label.id for label in decided], dataset.labels.by_id
    assert dataset.labels.without(ids).rows == surveyed.labels.without(ids).rows
    assert [replace(labels[moved.id], **NO_OUTLINE), labels[dismissed.id], labels[refused.id]] == decided
    assert shapely.from_wkb(labels[moved.id].outline).bounds[0] == pytest.approx(moved.x1)
    assert truth_of(dataset).labels.by_id[moved.id].outline is None
    assert yaop.add_sites(folder, inventory).outlines_proposed == 0
    assert yaop.open_dataset(folder).hash == dataset.hash


def test_a_drawn_outline_is_proposed_in_the_other_views(blank, surveyed):
    drawn = draw(blank, surveyed, "plain_0_45")
    placed = place_labels(blank, [1])
    (site,) = blank.sites
    assert iou(site.geometry, outline("plain")) > 0.95
    assert (blank.labels.by_id[1], placed.changed) == (replace(drawn, site_id=site.id), len(blank.labels))
    assert marks(blank) == {("proposed", None, None)}
    assert iou(label_in(blank, "plain_120_30").outline, label_in(surveyed, "plain_120_30").outline) > 0.93
    assert place_labels(blank, [1]).changed == 0


def test_an_estimate_stays_marked_in_every_view_until_a_real_outline_is_accepted(blank, surveyed):
    draw(blank, surveyed, "plain_0_45", **NO_OUTLINE)
    site = place_labels(blank, [1]).sites[1]
    assert marks(blank) == {("proposed", "proposed", "ellipse")}
    blank.labels = blank.labels.with_column("state", ["accepted"] * len(blank.labels))
    assert set(truth_of(blank).labels.column("outline")) == {None}
    boxes = [replace(label, **NO_OUTLINE) for label in blank.labels]

    draw(blank, surveyed, "plain_0_45", site_id=site, **MODELS)
    place_labels(blank, [1])
    assert (label_in(blank, "plain_0_0").outlined_by, blank.sites.by_id[site].outline_accepted) == ("a-model", None)
    assert set(truth_of(blank).labels.column("outline")) == {None}

    shape = blank.sites.by_id[site].geometry
    accepted = replace(label_in(blank, "plain_0_0"), outline_state=None)
    blank.labels = blank.labels.upsert([accepted])
    place_labels(blank, [accepted.id])
    assert (blank.sites.by_id[site].outline_accepted, blank.sites.by_id[site].geometry) == (True, shape)
    assert [replace(label, **NO_OUTLINE) for label in blank.labels] == boxes


def test_a_weaker_shape_joins_a_site_and_does_not_replace_its_outline(blank, surveyed):
    draw(blank, surveyed, "plain_0_45")
    place_labels(blank, [1])
    before = blank.sites.rows
    draw(blank, surveyed, "plain_0_0", 2, **NO_OUTLINE)
    draw(blank, surveyed, "plain_120_30", 3, **MODELS)
    assert set(place_labels(blank, [2, 3]).sites.values()) == {before[0].id}
    assert blank.sites.rows == before
    box = label_in(blank, "plain_0_0")
    assert (box.id, box.outline_state, box.outlined_by) == (2, "proposed", None)


def test_labels_of_all_views_make_one_site_for_each_landslide(blank, surveyed):
    blank.labels = Table.of(Label, (replace(label, site_id=None, origin="imported") for label in surveyed.labels))
    placed = place_labels(blank, blank.labels.by_id)
    pairs = {(surveyed.labels.by_id[label].site_id, site) for label, site in placed.sites.items()}
    assert (len(pairs), placed.new_sites) == (3, 3)
    assert (
        min(iou(surveyed.sites.by_id[true].geometry, blank.sites.by_id[made].geometry) for true, made in pairs) > 0.93
    )


def test_an_imported_label_takes_the_place_of_an_inventorys_in_its_image(surveyed):
    dataset, projected = yaop.open_dataset(surveyed.root), label_in(surveyed, "plain_0_0")
    draw(dataset, surveyed, "plain_0_0", origin="imported")
    assert place_labels(dataset, [1]).changed == 2
    assert (label_in(dataset, "plain_0_0").id, dataset.labels.by_id[1].site_id) == (1, projected.site_id)
    assert dataset.sites.rows == surveyed.sites.rows


def test_a_small_landslide_inside_the_cameras_site_does_not_take_its_place(surveyed):
    dataset, corners = yaop.open_dataset(surveyed.root), {"x1": 76, "y1": 76, "x2": 84, "y2": 84}
    draw(dataset, surveyed, "plain_0_0", **corners, outline=outline_wkb(shapely.box(*corners.values())))
    assert place_labels(dataset, [1]).new_sites == 1
    assert surveyed.labels.by_id.items() <= dataset.labels.by_id.items()


@pytest.fixture(scope="module")
def long_slide(surveyed, tmp_path_factory):
    """A landslide of 600 m, in three views of 346 m. The outer two share no ground."""
    folder, scene = tmp_path_factory.mktemp("long"), surveyed.root.parent / "scene"
    ground = shapely.transform(shapely.box(-300, -430, 300, -370), lambda xy: np.column_stack(degrees(*xy.T)))
    plan = write_views(folder / "plan.csv", [view_at(east, -400) for east in (-200, 0, 200)])
    yaop.render(plan, folder / "set", imagery=scene / "ortho.tif", dem=scene / "dem.tif")
    yaop.add_sites(folder / "set", write_inventory(folder / "long.geojson", {"long": ground}))
    return yaop.open_dataset(folder / "set"), ground


@pytest.mark.parametrize("calls", [[[1, 2, 3]], [[1], [3], [2]]])
def test_an_outline_that_every_frame_cuts_is_completed_from_the_others(long_slide, calls):
    (source, ground), dataset = long_slide, emptied(yaop.open_dataset(long_slide[0].root))
    views = {1: "view_-200_-400_0_0", 2: "view_200_-400_0_0", 3: "view_0_-400_0_0"}
    for numbers in calls:
        place_labels(dataset, [draw(dataset, source, views[number], number).id for number in numbers])
    (site,) = dataset.sites
    whole = shapely.from_wkb(site.geometry)
    assert iou(whole, ground) > 0.97 and not whole.interiors and len(dataset.labels) == 3


def test_an_outline_that_is_completed_by_a_proposal_is_an_estimate(long_slide):
    source, dataset = long_slide[0], emptied(yaop.open_dataset(long_slide[0].root))
    draw(dataset, source, "view_-200_-400_0_0")
    draw(dataset, source, "view_0_-400_0_0", 2, **MODELS)
    place_labels(dataset, [1, 2])
    assert marks(dataset) == {("proposed", "proposed", "a-model")}


def test_an_exported_estimate_does_not_come_back_as_an_inventory(surveyed, tmp_path):
    folder = shutil.copytree(surveyed.root, tmp_path / "set")
    with yaop.edit_dataset(folder) as dataset:
        dataset.images = emptied(dataset).images.with_column("reviewed", [False] * len(dataset.images))
        place_labels(dataset, [draw(dataset, surveyed, "plain_0_45", **NO_OUTLINE).id])
    before = yaop.open_dataset(folder)
    yaop.export_sites(folder, tmp_path / "sites.gpkg")
    yaop.add_sites(folder, tmp_path / "sites.gpkg")
    assert yaop.open_dataset(folder).hash == before.hash
