"""The returning folders are written here as the tools write them: each lists the untouched images as empty."""

import json

import pytest
from PIL import Image

import yaop
from tests.builders import make_dataset
from tests.capture.scenes import rendered_dataset
from tests.dataset.releases.surveys import make_survey
from tests.formats.labels.sources import boxes, column, noted, write
from yaop.errors import InputError

NAMES = ["img-000.jpg", "img-001.jpg", "img-002.jpg"]
"""Somebody labels the first, confirms that the second is empty, and never opens the third."""
BOX = ("landslide", 24.0, 24.0, 72.0, 48.0)


@pytest.fixture
def folder(tmp_path):
    make_dataset(tmp_path / "dataset", images=3, reviewed=False, split=None)
    with yaop.edit_dataset(tmp_path / "dataset") as dataset:
        dataset.labels = dataset.labels.without(dataset.labels.column("id"))
    return tmp_path / "dataset"


def cvat_file(back, images, size=96):
    entries = (f'<image name="{name}" width="{size}" height="{size}">{shapes}</image>' for name, shapes in images)
    return write(back / "annotations.xml", f"<annotations><version>1.1</version>{''.join(entries)}</annotations>")


def from_cvat(out, back):
    shapes = ['<box label="landslide" xtl="24" ytl="24" xbr="72" ybr="48"/>', '<tag label="nothing-here"/>', ""]
    return cvat_file(back, zip(NAMES, shapes, strict=True))


def from_labelme(out, back, **extra):
    shape = {"label": "landslide", "points": [[24, 24], [72, 48]], "shape_type": "rectangle"}
    for name, shapes in zip(NAMES, ([shape], []), strict=False):
        content = {"shapes": shapes, "imagePath": name, "imageWidth": 96, "imageHeight": 96} | extra
        write((out / "images/default" / name).with_suffix(".json"), content)
    return out


def from_x_anylabeling(out, back):
    write(out / "images/default/img-002.json", {"shapes": [], "imagePath": NAMES[2], "checked": False})
    return from_labelme(out, back, checked=True)


def from_label_studio(out, back):
    write(back / "classes.txt", "landslide\nnothing-here\n")
    for name, line in zip(NAMES, ["0 0.5 0.375 0.5 0.25\n", "1 0.5 0.5 0.1 0.1\n", ""], strict=True):
        write(back / f"images/3fa85f64-{name}", (out / "images/default" / name).read_bytes())
        write(back / f"labels/3fa85f64-{name[:-4]}.txt", line)
    return back


def from_roboflow(out, back):
    """It renames, resizes and compresses the images, and chooses their splits."""
    names = [f"{name[:-4]}_jpg.rf.{str(number) * 32}.jpg" for number, name in enumerate(NAMES)]
    content = {
        "images": [{"id": id, "file_name": name, "width": 192, "height": 192} for id, name in enumerate(names)],
        "categories": [{"id": 1, "name": "landslide"}, {"id": 2, "name": "nothing-here"}],
        "annotations": [
            {"id": 0, "image_id": 0, "category_id": 1, "bbox": [48, 48, 96, 48], "segmentation": []},
            {"id": 1, "image_id": 1, "category_id": 2, "bbox": [1, 1, 9, 9], "segmentation": []},
        ],
    }
    write(back / "train/_annotations.coco.json", content)
    for name, renamed in zip(NAMES, names, strict=True):
        with Image.open(out / "images/default" / name) as image:
            image.resize((192, 192)).save(back / "train" / renamed)
    return back


@pytest.mark.parametrize("tool", [from_cvat, from_labelme, from_x_anylabeling, from_label_studio, from_roboflow])
def test_only_labelled_and_confirmed_images_become_reviewed(folder, tmp_path, tool):
    before = yaop.open_dataset(folder).hash
    yaop.export_dataset(folder, tmp_path / "out", format="labelme", unlabelled=True)
    assert yaop.open_dataset(folder).hash == before
    done = yaop.import_dataset(back := tool(tmp_path / "out", tmp_path / "back"), folder)
    assert column(folder, "reviewed") == dict(zip(NAMES, [True, True, False], strict=True))
    assert boxes(folder) == dict(zip(NAMES, [[BOX], [], []], strict=True))
    assert set(column(folder, "split").values()) == {None}
    assert (done.newly_reviewed, yaop.open_dataset(folder).categories.column("name").tolist()) == (2, ["landslide"])
    assert noted(done, "--confirm-empty): 1 (first: img-002.jpg)")
    after = yaop.open_dataset(folder).hash
    yaop.import_dataset(back, folder)
    assert yaop.open_dataset(folder).hash == after
    yaop.import_dataset(back, folder, confirm_empty=True)
    assert all(column(folder, "reviewed").values())


@pytest.mark.parametrize("format", ["coco", "voc", "yolo", "yolo-seg", "cvat", "labelme", "masks", "hf"])
def test_an_untouched_export_reviews_nothing_here_or_in_a_new_dataset(folder, tmp_path, format):
    before = yaop.open_dataset(folder).hash
    assert yaop.export_dataset(folder, tmp_path / "out", format=format, unlabelled=True).images == 3
    yaop.import_dataset(tmp_path / "out", folder, replace=True)
    yaop.import_dataset(tmp_path / "out", tmp_path / "new")
    assert yaop.open_dataset(folder).hash == before
    assert column(tmp_path / "new", "reviewed") == dict.fromkeys(NAMES, False)


def test_labels_for_images_that_were_never_exported_are_complete(folder, tmp_path):
    yaop.import_dataset(from_cvat(None, tmp_path / "back"), folder)
    assert all(column(folder, "reviewed").values())
    with pytest.raises(InputError, match="no unlabelled images"):
        yaop.export_dataset(folder, tmp_path / "out", format="coco", unlabelled=True)


def test_labels_on_two_views_of_one_landslide_join_one_site(tmp_path):
    folder = rendered_dataset(tmp_path, sites=False)
    box = '<box label="landslide" xtl="62" ytl="66" xbr="98" ybr="94"/>'
    views = {"south_0_0.jpg": box, "south_120_30.jpg": box, "south_240_45.jpg": ""}
    done = yaop.import_dataset(cvat_file(tmp_path / "back", views.items(), 160), folder)
    dataset = yaop.open_dataset(folder)
    states = {dataset.images.by_id[label.image_id].name: label.state for label in dataset.labels}
    assert len({label.site_id for label in dataset.labels} - {None}) == 1
    assert [states[name] for name in views] == ["accepted", "accepted", "proposed"]
    assert {image.name for image in dataset.images if image.reviewed} == {"south_0_0.jpg", "south_120_30.jpg"}
    assert noted(done, "joined to sites: 2")


def test_the_test_images_of_a_held_release_can_be_exported(hub, tmp_path):
    yaop.push(make_survey(tmp_path / "survey"), "lab/slides", hold="test")
    yaop.pull("lab/slides", tmp_path / "copy")
    done = yaop.export_dataset(tmp_path / "copy", tmp_path / "out", format="coco", split="test", unlabelled=True)
    content = json.loads((tmp_path / "out/annotations/instances_test.json").read_bytes())
    assert (done.images, content["annotations"], len(list((tmp_path / "out/images/test").iterdir()))) == (2, [], 2)
    assert {image["id"] for image in content["images"]} < set(yaop.open_dataset(tmp_path / "copy").images.by_id)
