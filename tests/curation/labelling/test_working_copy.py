"""Against a real MongoDB, with edits made through FiftyOne's own API."""

import io
import json
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
from msgspec.structs import replace
from PIL import ExifTags
from PIL import Image as Picture
from pymongo.errors import ServerSelectionTimeoutError

import yaop
from tests.builders import make_dataset
from tests.capture.scenes import LAT, LON, view_at
from yaop.curation.labelling.session import labelling
from yaop.curation.working_folder import working_folder
from yaop.dataset.blobs import put_blob
from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import open_dataset
from yaop.records.rows import Label, stable_id
from yaop.records.table import Table


def opened(folder):
    return labelling(folder, app=False)


def images_of(samples):
    return samples.select_group_slices() if samples.group_field else samples


def sample_named(session, name):
    return images_of(session.samples).select_by("name", [name]).first()


def names_in(session, view):
    return sorted(session.samples.load_saved_view(view).values("name"))


def draw(fo, session, name, box=(0.25, 0.5, 0.25, 0.25)):
    sample = sample_named(session, name)
    sample.labels.detections.append(fo.Detection(label="landslide", bounding_box=list(box)))
    sample.save()
    return sample


def change_image(folder, name, **fields):
    with edit_dataset(folder) as dataset:
        dataset.images = dataset.images.upsert([replace(dataset.images.by_id[stable_id(name)], **fields)])


def test_reopening_loads_only_what_changed_and_a_sync_with_no_edits_keeps_the_hash(fo, tmp_path):
    folder = make_dataset(tmp_path, images=4, size=97, sites=True)
    before = open_dataset(folder).hash
    with opened(folder) as session:
        assert session.opened.loaded == 4
        for sample in session.samples:
            sample.labels = fo.Detections.from_dict(sample.labels.to_dict())
            sample.save()
    assert open_dataset(folder).hash == before
    with opened(folder) as session:
        assert session.opened.loaded == 0
    change_image(folder, "img-002.jpg", split="test")
    with opened(folder) as session:
        assert (session.opened.loaded, sample_named(session, "img-002.jpg").split) == (1, "test")


def test_a_sites_views_are_one_group_with_its_location_and_the_schema_has_the_signs(fo, tmp_path):
    folder = make_dataset(tmp_path, images=4, sites=True)
    with opened(folder) as session:
        assert session.samples.media_type == "image"
    for index, (kind, tilt) in enumerate([("multi", 30), ("optimal", 40), ("ortho", 0)]):
        change_image(folder, f"img-00{index}.jpg", view=view_at(0, 0, 0, tilt, target="site-001", kind=kind))
    with opened(folder) as session:
        assert sorted(session.samples.values("name")) == ["img-001.jpg", "img-003.jpg"]
        group = session.samples.get_group(sample_named(session, "img-001.jpg").group.id)
        assert {name: sample.kind for name, sample in group.items()} == {
            "main": "optimal",
            "ortho": "ortho",
            "multi-1": "multi",
        }
        assert group["ortho"].location.point == pytest.approx([LON, LAT])
        offered = {a["name"]: a.get("values") for a in session.samples.label_schemas["labels"]["attributes"]}
        assert (len(offered["signs"]), offered["material"], len(offered["movement"])) == (5, ["soil", "rock"], 3)


def test_a_site_is_chosen_by_its_name_even_if_that_is_shared_or_is_another_sites_id(fo, tmp_path):
    folder, names = make_dataset(tmp_path, images=3, sites=True), ["site-001", "gully", "gully"]
    with edit_dataset(folder) as dataset:
        dataset.sites = dataset.sites.upsert([replace(site, name=names[int(site.id[-1])]) for site in dataset.sites])
    with opened(folder) as session:
        offered = {a["name"]: a.get("values") for a in session.samples.label_schemas["labels"]["attributes"]}
        assert offered["site_name"] == ["gully (site-001)", "gully (site-002)", "site-001"]
        for sample, name in zip(session.samples, ["gully (site-002)", None, "site-001"], strict=True):
            sample.labels.detections[0].site_name = name
            sample.save()
        assert (session.sync().conflicts, session.sync().edited) == ([], 0)
        assert session.samples.values("labels.detections.site") == [["site-002"], [None], ["site-000"]]


def test_edits_survive_an_error_in_the_block_and_so_do_the_users_own_fields(fo, tmp_path):
    folder = make_dataset(tmp_path, images=2, size=100)
    with pytest.raises(ZeroDivisionError), opened(folder) as session:
        sample = draw(fo, session, "img-000.jpg")
        sample["remark"], sample.labels.detections[1].tags = "mine", ["ask"]
        sample.save()
        session.samples.delete_samples(sample_named(session, "img-001.jpg").id)
        raise ZeroDivisionError
    assert [(x.x1, x.y1, x.x2, x.y2) for x in open_dataset(folder).labels if x.origin == "drawn"] == [(25, 50, 50, 75)]
    with opened(folder) as session:
        assert (session.opened.edited, len(session.samples), session.samples.count_label_tags()) == (0, 2, {"ask": 1})
        assert sample_named(session, "img-000.jpg").remark == "mine"


def test_an_edit_saved_in_the_middle_of_a_sync_is_not_lost(fo, tmp_path, monkeypatch):
    from yaop.curation.labelling import working_copy

    folder, merge = make_dataset(tmp_path, images=1, size=100), working_copy.merge
    with opened(folder) as session:
        sample = draw(fo, session, "img-000.jpg")

        def merge_while_the_user_drags(*arguments):
            sample.labels.detections[1].bounding_box = [0.1, 0.5, 0.4, 0.25]
            sample.save()
            return merge(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(working_copy, "merge", merge_while_the_user_drags)
            session.sync()
        assert session.sync().conflicts == []
    assert [label.x1 for label in open_dataset(folder).labels if label.origin == "drawn"] == [10]


def test_edits_of_an_image_that_left_the_dataset_wait_for_it(fo, tmp_path):
    folder = make_dataset(tmp_path, images=2)
    yaop.commit(folder, "both", tag="both")
    with opened(folder) as session:
        draw(fo, session, "img-000.jpg")
        with edit_dataset(folder) as dataset:
            dataset.labels, dataset.images = Table.of(Label), dataset.images.without([stable_id("img-000.jpg")])
        assert [conflict.image for conflict in session.sync().conflicts] == ["img-000.jpg"]
        assert names_in(session, "conflicts") == ["img-000.jpg"]
    yaop.commit(folder, "one")
    yaop.restore(folder, "both")
    with opened(folder) as session:
        assert names_in(session, "conflicts") == []
    assert len(open_dataset(folder).labels) == 3


def test_absent_pixels_are_counted_and_a_turned_tiff_is_shown_upright(fo, tmp_path, caplog):
    folder, file, exif = make_dataset(tmp_path, images=2), io.BytesIO(), Picture.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = np.zeros((20, 40, 3), np.uint8)
    stored[0, 0] = 255
    Picture.fromarray(stored).save(file, "TIFF", exif=exif)
    change_image(folder, "img-000.jpg", pixels=put_blob(folder, file.getvalue(), ".tif"), width_px=20, height_px=40)
    change_image(folder, "img-001.jpg", pixels=None)
    with opened(folder) as session:
        (path,) = session.samples.values("filepath")
    assert Path(path).suffix == ".png"
    assert np.array_equal(np.asarray(Picture.open(path)), np.rot90(stored, -1))
    assert "1 of 2 images have no pixels" in caplog.text
    assert len(open_dataset(folder).labels) == 2


def test_edits_go_on_after_a_sync_that_failed_halfway(fo, tmp_path, monkeypatch):
    folder = make_dataset(tmp_path, images=1, size=100)
    with opened(folder) as session:
        sample = draw(fo, session, "img-000.jpg")
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("yaop.curation.labelling.working_copy.snapshots_of", lambda *_: 1 / 0)
            session.sync()
        sample.labels.detections[1].bounding_box = [0.1, 0.5, 0.4, 0.25]
        sample.save()
        assert session.sync().conflicts == []
    assert [label.x1 for label in open_dataset(folder).labels if label.origin == "drawn"] == [10]


def test_renaming_or_deleting_a_field_deletes_no_label(fo, tmp_path):
    folder = make_dataset(tmp_path, images=2)
    before = open_dataset(folder).hash
    with opened(folder) as session:
        session.samples.rename_sample_field("labels", "ground_truth")
        session.samples.delete_sample_field("reviewed")
        session.sync()
        assert [session.samples.count(f"{name}.detections") for name in ("labels", "ground_truth")] == [2, 2]
        assert {"labels", "reviewed"} <= set(session.samples.active_label_schemas)
    assert open_dataset(folder).hash == before


def test_a_database_that_has_stopped_is_told_in_plain_words(fo, tmp_path):
    with pytest.raises(yaop.YaopError, match="database has stopped"), opened(make_dataset(tmp_path, images=1)):
        raise ServerSelectionTimeoutError


def test_one_damaged_tiff_does_not_keep_the_dataset_shut(fo, tmp_path, caplog):
    folder = make_dataset(tmp_path, images=2)
    change_image(folder, "img-000.jpg", pixels=put_blob(folder, b"II*\0 cut short", ".tif"))
    with opened(folder) as session:
        assert len(session.samples) == 2
    assert "img-000.jpg" in caplog.text


def test_the_app_needs_its_token_and_gives_out_only_the_datasets_images(fo, tmp_path):
    folder, private = make_dataset(tmp_path / "set", images=1), tmp_path / "private.jpg"
    private.write_text("private")
    with labelling(folder, port=0) as session, requests.Session() as client:
        client.trust_env = False
        address, image = urlsplit(session.url), Path(session.samples.first().filepath)
        bare = f"http://{address.netloc}"
        keyed = f"{bare}/{address.query.removeprefix('token=')}"
        assert client.get(session.url).status_code == 200
        assert client.get(f"{keyed}/media", params={"filepath": image}).content == image.read_bytes()
        assert client.post(f"{keyed}/graphql", json={"query": "{version}"}).json()["data"]["version"]

        for start in (bare, f"{bare}/{'0' * 32}"):
            for route in ("/", address.path, f"/media?filepath={image}", "/plugins", "/fiftyone", "/?token=é"):
                assert client.get(start + route).status_code == 403
            for route in ("/graphql", "/events", "/event", "/operators", "/operators/execute"):
                assert client.post(start + route, json={}).status_code == 403
        for header in ({"Host": "elsewhere.invalid"}, {"Origin": "http://127.0.0.1:1"}):
            assert client.get(session.url, headers=header).status_code == 403

        photo = next(folder.rglob(put_blob(folder, b"a field photo", ".jpg")))
        for paths in ([private], [folder / "yaop.json"], [photo], [image, private], [f"{image}/../{photo.name}"]):
            for route in ("/media", "/media/", "/media%0A"):
                assert client.get(keyed + route, params={"filepath": paths}).status_code == 403
        listing = {"operator_uri": "@voxel51/operators/list_files", "params": {"path": str(tmp_path)}}
        assert client.post(f"{keyed}/operators/execute", json=listing).status_code == 403
        assert client.post(f"{keyed}/dataset/a/sample/b/commit-mask", json={}).status_code == 403

        change_image(folder, "img-000.jpg", pixels=photo.name)
        assert client.get(f"{keyed}/media", params={"filepath": photo}).content == b"a field photo"


def test_two_users_of_one_database_do_not_get_each_others_edits(fo, tmp_path):
    folder = make_dataset(tmp_path, images=1)
    with opened(folder) as theirs:
        pass
    draw(fo, theirs, "img-000.jpg")
    (working_folder(folder) / "owner.txt").write_text("other")
    with opened(folder) as ours:
        assert (ours.opened.edited, ours.samples.count("labels.detections")) == (0, 1)
    assert theirs.samples.count("labels.detections") == 2


@pytest.mark.parametrize("own_field", [False, True])
def test_the_users_own_fields_are_kept_when_the_copy_is_made_again_for_cameras(fo, tmp_path, own_field):
    folder = make_dataset(tmp_path, images=1, sites=True)
    with opened(folder) as session:
        if own_field:
            session.samples.set_values("remark", ["mine"])
    change_image(folder, "img-000.jpg", view=view_at(0, 0, 0, 0, target="site-000"))
    with opened(folder) as session:
        kept = fo.list_datasets(f"{session.samples.name}-*")
        assert [fo.load_dataset(name).values("remark") for name in kept] == [["mine"]] * own_field


def test_a_base_in_the_released_format_opens_with_its_unsynced_edits(fo, tmp_path):
    from yaop.curation.labelling.fiftyone_internals import collection_of

    folder = make_dataset(tmp_path, images=1, size=100)
    with opened(folder) as session:
        pass
    sample, (image,) = session.samples.first(), open_dataset(folder).images
    box = {"label": "landslide", "bounding_box": list(sample.labels.detections[0].bounding_box)}
    (old,) = open_dataset(folder).labels
    released = {
        "image_id": image.id,
        "name": image.name,
        "width_px": 100,
        "height_px": 100,
        "pixels": image.pixels,
        "filepath": sample.filepath,
        "content": {"reviewed": True, "tags": [], "boxes": {sample.labels.detections[0].id: box}},
        "remarks": [
            {"id": "a", "kind": "blank", "rank": 1, "message": "", "verdict": None, "remedy": None, "boxes": []}
        ],
    }
    collection_of(session.samples).update_one({}, {"$set": {"synced": json.dumps(released)}})
    assert session.copy.snapshots([sample.id])[0].findings[0].kind == "blank"
    draw(fo, session, image.name)
    with opened(folder) as session:
        assert (session.opened.edited, session.opened.conflicts) == (1, [])
    assert open_dataset(folder).labels.by_id[old.id] == old
    assert [(x.x1, x.y1, x.x2, x.y2) for x in open_dataset(folder).labels if x != old] == [(25, 50, 50, 75)]
