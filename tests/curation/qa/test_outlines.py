import shutil

import pytest
import shapely
from msgspec.structs import replace

import yaop
from tests.builders import make_dataset
from tests.capture.scenes import rendered_dataset
from tests.curation.qa.labelled import box, set_labels
from yaop.dataset.site_placing import place_labels
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Label

TRIANGLE = outline_wkb(shapely.Polygon([(10, 10), (40, 10), (25, 40)]))


def fixed(folder, kinds, **options):
    (finding,) = yaop.qa(folder, kinds=kinds, **options).findings
    yaop.decide(folder, finding.id, "accepted", fix=True)
    assert yaop.qa(folder, kinds=f"{kinds},bad_outline", **options).findings == []
    return [label for label in yaop.open_dataset(folder).labels if label.state == "accepted"]


@pytest.fixture
def folder(tmp_path):
    return make_dataset(tmp_path / "dataset", images=1)


def test_an_outline_far_from_its_box_is_found_drawn_and_given_its_own_box(folder, tmp_path):
    set_labels(folder, box("img-000.jpg", 30, 30, 90, 90, outline=TRIANGLE))
    yaop.qa(folder, kinds="bad_outline", report=tmp_path / "qa.html")
    assert "<path" in (tmp_path / "qa.html").read_text(encoding="utf-8")
    (label,) = fixed(folder, "bad_outline")
    assert (label.x1, label.y2, label.outline) == (10, 40, TRIANGLE)


def test_clipping_a_box_clips_its_outline(folder):
    set_labels(folder, box("img-000.jpg", 80, 10, 110, 40, outline=outline_wkb(shapely.box(80, 10, 110, 40))))
    (label,) = fixed(folder, "out_of_frame")
    assert shapely.from_wkb(label.outline).bounds == (80, 10, 96, 40)


def test_the_box_that_stays_takes_the_outline_of_its_double(folder):
    set_labels(
        folder, box("img-000.jpg", 10, 10, 40, 41), box("img-000.jpg", 10, 10, 40, 40, origin="model", outline=TRIANGLE)
    )
    assert [(label.y2, label.outline) for label in fixed(folder, "doubled_box")] == [(41, TRIANGLE)]


@pytest.mark.parametrize("theirs", [None, outline_wkb(shapely.Point(35, 35).buffer(15))])
def test_a_box_that_moves_away_does_not_keep_its_outline_as_truth(folder, tmp_path, theirs):
    other = shutil.copytree(folder, tmp_path / "other")
    set_labels(folder, box("img-000.jpg", 10, 10, 40, 40, outline=TRIANGLE))
    set_labels(other, box("img-000.jpg", 20, 20, 50, 50, outline=theirs))
    (label,) = fixed(folder, "disagreement", compare=other)
    assert (label.outline, label.outline_state) == ((theirs, None) if theirs else (TRIANGLE, "dismissed"))


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    return rendered_dataset(tmp_path_factory.mktemp("rendered"), sites=False)


@pytest.mark.parametrize("joined", [False, True])
def test_a_reviewed_empty_view_of_ground_that_another_view_labels_is_found(rendered, tmp_path, joined):
    """The label has no site, as an older import left it, or it has one that is only proposed in the empty view."""
    folder, names = shutil.copytree(rendered, tmp_path / "dataset"), ["plain_0_0.jpg", "plain_120_30.jpg"]
    with yaop.edit_dataset(folder) as dataset:
        images = {image.name: image for image in dataset.images}
        dataset.images = dataset.images.upsert(replace(images[n], reviewed=True) for n in [*names, "north_0_0.jpg"])
        dataset.categories = yaop.open_dataset(make_dataset(tmp_path / "classes", images=1)).categories
        label = Label(id=1, image_id=images[names[0]].id, category_id=1, x1=66, y1=66, x2=94, y2=94)
        dataset.labels = dataset.labels.upsert([label])
        if joined:
            place_labels(dataset, [1])
    (finding,) = yaop.qa(folder, kinds="views_disagree").findings
    assert finding.images == (names[1], names[0])
    # Both views aim at the landslide, so it is in the middle of each.
    assert shapely.box(*finding.suggestion.xyxy).centroid.distance(shapely.Point(80, 80)) < 2
    assert len(fixed(folder, "views_disagree")) == 2


def test_fixing_a_site_with_no_box_gives_it_the_sites_outline(rendered, tmp_path):
    yaop.add_sites(folder := shutil.copytree(rendered, tmp_path / "dataset"), rendered.parent / "scene/sites.geojson")
    with yaop.edit_dataset(folder) as dataset:
        (image,) = dataset.images.where(dataset.images.has("name", ["plain_0_45.jpg"]))
        (old,) = dataset.labels.where(
            dataset.labels.has("image_id", [image.id]) & dataset.labels.has("site_id", [image.view.target])
        )
        dataset.labels = dataset.labels.without([old.id])
    assert old.outline in [label.outline for label in fixed(folder, "unlabelled_site") if label.image_id == image.id]
