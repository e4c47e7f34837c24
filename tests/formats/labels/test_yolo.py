import pytest

import yaop
from tests.formats.labels.sources import boxes, column, noted, picture, write

ROW = "1 0.2 0.375 0.2 0.25\n"
BOX = ("no", 10, 20, 30, 40)

LAYOUTS = {
    "ultralytics": ("images/{split}/{name}.jpg", "labels/{split}/{name}.txt"),
    "roboflow": ("{split}/images/{name}.jpg", "{split}/labels/{name}.txt"),
    "cvat": ("obj_{split}_data/{name}.jpg", "obj_{split}_data/{name}.txt"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("part", ["", "data.yaml"])
def test_each_layout_gives_the_same_dataset(source, out, load, layout, part):
    images, labels = LAYOUTS[layout]
    for split, name, rows in (("train", "a.b", ROW), ("train", "empty", None), ("valid", "c", "")):
        picture(source / images.format(split=split, name=name))
        if rows is not None:
            write(source / labels.format(split=split, name=name), rows)
    picture(source / images.format(split="test", name="d"))
    write(source / "data.yaml", "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['滑坡', no]\n")
    write(source / "README.roboflow.txt", "Exported on 3 May")
    assert load(part).classes == ["滑坡", "no"]
    assert boxes(out) == {"a.b.jpg": [BOX], "empty.jpg": [], "c.jpg": [], "d.jpg": []}
    assert column(out, "split") == {"a.b.jpg": "train", "empty.jpg": "train", "c.jpg": "val", "d.jpg": "test"}
    assert [name for name, reviewed in column(out, "reviewed").items() if not reviewed] == ["d.jpg"]


def test_darknets_lists_give_the_splits(source, out, load):
    for name in "ab":
        picture(source / "obj" / f"{name}.jpg")
        write(source / "obj" / f"{name}.txt", ROW)
    write(source / "obj.names", "yes\r\nno\r\n")
    write(source / "train.txt", "C:\\darknet\\data\\obj\\a.jpg\n")
    write(source / "valid.txt", "data/obj/b.jpg\n")
    write(source / "notes.txt", "Labelled in May.\n")
    assert noted(load(), "notes.txt")
    assert column(out, "split") == {"a.jpg": "train", "b.jpg": "val"}
    assert boxes(out)["a.jpg"] == [BOX]


def test_the_configuration_gives_folders_of_any_name_their_splits(source, out, load):
    for region in ("north", "south"):
        picture(source / "images" / region / "1.jpg")
        write(source / "labels" / region / "1.txt", ROW)
    write(source / "set.yml", "train: [images/north]\nval: images/south\nnames:\n  0: yes\n  1: no\n")
    load()
    assert column(out, "split") == {"north/1.jpg": "train", "south/1.jpg": "val"}


def test_a_folder_of_labels_finds_the_images_beside_it(source, out, load):
    for split in ("train", "val"):
        picture(source / "images" / split / f"{split}.jpg")
        write(source / "labels" / split / f"{split}.txt", ROW)
    write(source / "data.yaml", "names: [yes, no]")
    load("labels/val")
    assert boxes(out) == {"val.jpg": [BOX]}


def test_polygons_and_six_decimals_give_whole_pixels(source, out, load):
    picture(source / "a.jpg", (486, 281))
    write(source / "a.txt", f"0 {11.5 / 486:.6f} {50 / 281:.6f} {7 / 486:.6f} {20 / 281:.6f}\n0 0 0 0.5 0 0.5 1\n")
    load(classes="slide")
    assert boxes(out) == {"a.jpg": [("slide", 0, 0, 243, 281), ("slide", 8, 40, 15, 60)]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 50 40 20 20", "line 2: .* look like pixels"),
        ("0 0.5 0.5 0.2 0.2 0.9", "line 2 has six values"),
        ("2 0.5 0.5 0.2 0.2", "line 2: there is no class 2"),
        ("0 0.5 0.5", "line 2 is neither"),
        ("0 0.5 nan 0.2 0.2", "line 2: .* not a number"),
    ],
)
def test_a_bad_row_is_named(source, load, row, message):
    picture(source / "a.jpg")
    write(source / "a.txt", ROW + row)
    with pytest.raises(yaop.InputError, match=message):
        load(classes=["yes", "no"])


def test_fractions_need_their_images(source, load):
    write(source / "a.txt", ROW)
    with pytest.raises(yaop.InputError, match="--images"):
        load()


def test_an_empty_name_does_not_shift_the_classes_and_accents_have_one_spelling(source, load):
    picture(source / "a.jpg")
    write(source / "a.txt", "0 0.5 0.5 0.2 0.2\n")
    write(source / "data.yaml", "names:\n  0:\n  1: rock\n")
    with pytest.raises(yaop.InputError, match="must name every class"):
        load()
    write(source / "data.yaml", "names: [e\u0301boulis]\n")
    assert load().classes == ["\u00e9boulis"]


@pytest.mark.parametrize("text", ["", "\ufeff\r\n"])
def test_a_lone_empty_file_means_that_the_image_is_empty(source, out, load, text):
    picture(source / "a.jpg")
    write(source / "a.txt", text)
    assert load().format == "yolo"
    assert column(out, "reviewed") == {"a.jpg": True}


def test_an_image_may_be_named_like_a_licence(source, out, load):
    picture(source / "licensed_area.jpg")
    write(source / "licensed_area.txt", ROW)
    write(source / "LICENSE.txt", "1 2 3")
    assert load(classes="yes,no").labels == 1


def test_keypoints_do_not_pass_for_a_polygon(source, load):
    picture(source / "a.jpg")
    write(source / "a.txt", "0 0.5 0.5 0.2 0.2 0.4 0.4\n")
    write(source / "data.yaml", "names: [slide]\nkpt_shape: [1, 2]\n")
    with pytest.raises(yaop.InputError, match="keypoints"):
        load()
