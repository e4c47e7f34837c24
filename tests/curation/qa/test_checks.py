import shutil

import cv2
import pytest
import shapely
from msgspec.structs import replace

import yaop
from tests.capture.scenes import degrees, rendered_dataset
from tests.curation.qa.labelled import box, set_labels
from tests.dataset.overlaps.crops import add_pictures, crop
from tests.dataset.splitting.surveys import add_targets, grid
from yaop.curation.qa.decisions import decide
from yaop.dataset.visits import record_visits
from yaop.records.rows import Visit


def listed(review):
    return [(finding.kind, *sorted(finding.images)) for finding in review.findings]


def test_repeats_across_splits_come_first(tmp_path):
    pictures = {"a": crop(0), "a-copy": crop(0), "b": crop(1), "b-near": crop(1, 250), "c": crop(2)}
    pictures |= {"c-flipped": crop(2)[::-1], "d": crop(3), "d-near": crop(3, 220), "alone": crop(4)}
    splits = dict.fromkeys(pictures, "train") | {"a-copy": "test", "b-near": "test"}
    review = yaop.qa(set_labels(add_pictures(tmp_path, pictures, splits), box("a", 10, 10, 50, 50)))
    assert [entry for entry in listed(review) if entry[0] != "views_disagree"] == [
        ("duplicate", "a", "a-copy"),
        ("overlap", "b", "b-near"),
        ("duplicate", "c", "c-flipped"),
        ("overlap", "d", "d-near"),
    ]
    assert "boxes differ" in review.findings[0].message


def test_a_box_that_an_overlapping_crop_lacks_is_carried_over(tmp_path):
    add_pictures(tmp_path, {"a": crop(0), "b": crop(0, 240)})
    set_labels(
        tmp_path,
        box("a", 60, 20, 100, 50),
        box("a", 0, 0, 30, 30),
        box("a", 60, 90, 90, 120),
        box("b", 22, 92, 50, 118),
    )
    (finding,) = yaop.qa(tmp_path, kinds="views_disagree").findings
    assert finding.suggestion.image == "b"
    assert finding.suggestion.xyxy == pytest.approx((20, 20, 60, 50), abs=1)


def test_footprints_that_meet_count_only_across_splits(tmp_path):
    with yaop.edit_dataset(add_targets(tmp_path, grid(3, 1, 150), kinds=["ortho"])) as dataset:
        splits = ["test" if image.name == "0_0_ortho" else "train" for image in dataset.images]
        dataset.images = dataset.images.with_column("split", splits)
    assert listed(yaop.qa(tmp_path, kinds="overlap")) == [("overlap", "0_0_ortho", "150_0_ortho")]


def test_bad_boxes_are_found_and_a_cluster_with_its_member_is_not_one(tmp_path):
    add_pictures(tmp_path, {name: crop(seed) for seed, name in enumerate(["thin", "out", "gone", "twice", "fine"])})
    set_labels(
        tmp_path,
        box("thin", 10, 10, 10, 60),
        box("out", 120, 10, 200, 60),
        box("gone", 200, 200, 260, 260),
        box("twice", 10, 10, 60, 60),
        box("twice", 11, 10, 61, 61),
        box("fine", 0, 0, 161, 160),
        box("fine", 20, 20, 120, 120),
        box("fine", 20, 20, 120, 121, state="dismissed"),
    )
    review = yaop.qa(tmp_path)
    expected = [("degenerate_box", "thin"), ("doubled_box", "twice"), ("out_of_frame", "gone"), ("out_of_frame", "out")]
    assert sorted(listed(review)) == expected
    decide(tmp_path, [finding.id for finding in review.findings], "accepted", fix=True)
    assert yaop.qa(tmp_path).findings == []
    assert (120, 160) in {(label.x1, label.x2) for label in yaop.open_dataset(tmp_path).labels}


def test_blank_blurred_and_damaged_images_are_found(tmp_path):
    pictures = {"sharp": crop(0), "dark": crop(5) // 4, "grey": crop(0) * 0 + 128, "cut": crop(30)}
    dataset = yaop.open_dataset(add_pictures(tmp_path, pictures | {"soft": cv2.GaussianBlur(crop(1), (0, 0), 5)}))
    path = next(dataset.pixels_path(image) for image in dataset.images if image.name == "cut")
    path.write_bytes(path.read_bytes()[:900])
    review = yaop.qa(tmp_path, report=tmp_path / "qa.html")
    assert listed(review) == [("unreadable", "cut"), ("blank", "grey"), ("blurred", "soft")]


def test_centre_bias_is_the_score_of_a_fixed_box(tmp_path):
    names = [f"{seed}" for seed in range(12)]
    add_pictures(
        tmp_path,
        {name: crop(int(name)) for name in names},
        dict.fromkeys(names, "train") | dict.fromkeys(names[8:], "test"),
    )
    centred = [box(name, 50, 50, 110, 110) for name in names[:11]]
    review = yaop.qa(set_labels(tmp_path, *centred, box("11", 0, 0, 30, 30)), kinds="centre_bias")
    assert (review.fixed_box.split, review.fixed_box.f1, review.fixed_box.ap50) == ("test", 0.75, 0.75**2)
    assert listed(review) == [("centre_bias",)]
    scattered = [box(name, 12 * index, 0, 12 * index + 12, 30) for index, name in enumerate(names)]
    assert yaop.qa(set_labels(tmp_path, *scattered), kinds="centre_bias").findings == []


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    return rendered_dataset(tmp_path_factory.mktemp("rendered"))


@pytest.fixture
def posed(rendered, tmp_path):
    return shutil.copytree(rendered, tmp_path / "dataset")


def own_label(dataset, view):
    image = next(image for image in dataset.images if image.name.startswith(view))
    return image, next(
        each for each in dataset.labels if (each.image_id, each.site_id) == (image.id, image.view.target)
    )


def as_points(dataset):
    centres = shapely.centroid(shapely.from_wkb(dataset.sites.column("geometry")))
    dataset.sites = dataset.sites.with_column("geometry", shapely.to_wkb(centres))


SITE_KINDS = "views_disagree,unlabelled_site"


def test_projected_labels_raise_nothing(posed):
    assert yaop.qa(posed, kinds=SITE_KINDS).findings == []


@pytest.mark.parametrize("outlined", [True, False])
def test_a_box_that_is_off_its_site_is_found(posed, outlined):
    with yaop.edit_dataset(posed) as dataset:
        image, label = own_label(dataset, "plain_120_30")
        dataset.labels = dataset.labels.upsert([replace(label, x1=label.x1 + 40, x2=label.x2 + 40, origin="drawn")])
        if not outlined:
            as_points(dataset)
    (finding,) = yaop.qa(posed, kinds="views_disagree").findings
    assert (finding.labels[-1], finding.site) == (label.id, label.site_id)
    assert image.name in finding.images
    if outlined:
        assert finding.suggestion.xyxy == pytest.approx((label.x1, label.y1, label.x2, label.y2), abs=0.1)


@pytest.mark.parametrize("outlined", [True, False])
def test_a_site_in_sight_needs_a_label_unless_it_was_rejected(posed, outlined):
    with yaop.edit_dataset(posed) as dataset:
        image, label = own_label(dataset, "plain_240_45")
        dataset.labels = dataset.labels.without([label.id])
        if not outlined:
            as_points(dataset)
    (finding,) = yaop.qa(posed, kinds="unlabelled_site").findings
    assert (finding.images, finding.site) == ((image.name,), label.site_id)
    record_visits(posed, [Visit(id="", site_id=label.site_id, status="rejected", date="2024-05-01", reason="erosion")])
    assert yaop.qa(posed, kinds="unlabelled_site").findings == []


def test_a_visit_from_across_the_gully_is_fine_and_one_from_the_next_valley_is_not(posed):
    sites = {site.name: site.id for site in yaop.open_dataset(posed).sites}
    places = {"south": degrees(0, -600), "north": degrees(20, 3135)}
    visits = [
        Visit(id="", site_id=sites[name], status="confirmed", date="2024-05-01", lon=lon, lat=lat)
        for name, (lon, lat) in places.items()
    ]
    record_visits(posed, visits)
    (finding,) = yaop.qa(posed, kinds="distant_visit").findings
    assert finding.site == sites["north"]
    assert "3.0 km" in finding.message
    assert [name.partition("_")[0] for name in finding.images] == ["north", "north"]
    assert {yaop.open_dataset(posed).labels.by_id[label].site_id for label in finding.labels} == {finding.site}
    assert len(yaop.qa(posed, kinds="distant_visit", far_m=300).findings) == 2


def test_a_view_that_was_damaged_since_the_last_run_is_found_and_stops_nothing(posed):
    with yaop.edit_dataset(posed) as dataset:
        image = replace(dataset.images.rows[0], flags=("imagery-gaps",))
        dataset.images = dataset.images.upsert([image])
    assert listed(yaop.qa(posed, kinds="unreadable")) == []
    (path := dataset.pixels_path(image)).write_bytes(path.read_bytes()[:900])
    assert listed(yaop.qa(posed, kinds="unreadable,unlabelled_site")) == [("unreadable", image.name)]


def test_a_report_never_takes_the_place_of_a_file_of_another_kind(tmp_path):
    add_pictures(tmp_path / "set", {"a": crop(0)})
    with pytest.raises(yaop.InputError, match=r"must end in \.html"):
        yaop.qa(tmp_path / "set", report=tmp_path / "predictions.json")
    assert not (tmp_path / "predictions.json").exists()
