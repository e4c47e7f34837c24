import pytest

import yaop
from tests.formats.labels.sources import boxes, column, noted, picture, voc, write

BOX = ("landslide", 10, 20, 30, 40)


def test_a_files_own_name_beats_the_filename_in_it(source, out, load):
    for name in ("1.jpg", "2.jpg", "other.png"):
        picture(source / name)
    voc(source / "1.xml", BOX, filename="2.jpg")
    voc(source / "2.xml")
    voc(source / "3.xml", BOX, filename="C:\\labels\\other.png")
    voc(source / "4.xml", BOX, filename="1.jpg")
    assert noted(load(), "<filename>")
    assert boxes(out) == {"1.jpg": [BOX], "2.jpg": [], "other.png": [BOX], "4.jpg": [BOX]}
    assert column(out, "pixels")["4.jpg"] is None


def test_the_devkit_layout_keeps_its_splits(source, out, load):
    year = source / "VOCdevkit" / "VOC2007"
    for name in "abcd":
        picture(year / "JPEGImages" / f"{name}.jpg")
        voc(year / "Annotations" / f"{name}.xml", BOX)
    picture(year / "JPEGImages" / "e.jpg")
    picture(year / "SegmentationClass" / "a.png")
    for name, lines in {"train": "a\r\n", "val": "b\n\n", "trainval": "a\nb\nd", "test": "c", "x_val": "c 1"}.items():
        write(year / "ImageSets" / "Main" / f"{name}.txt", lines)
    load()
    assert column(out, "split") == {"a.jpg": "train", "b.jpg": "val", "c.jpg": "test", "d.jpg": "train", "e.jpg": None}
    assert [name for name, reviewed in column(out, "reviewed").items() if not reviewed] == ["e.jpg"]


@pytest.mark.parametrize(("difficult", "crowd", "flag"), [("truth", False, True), ("ignore", True, None)])
def test_difficult_boxes_are_truth_unless_asked(source, out, load, difficult, crowd, flag):
    voc(source / "a.xml", BOX, extra="<difficult>1</difficult>")
    load(difficult=difficult)
    assert [(label.crowd, label.difficult) for label in yaop.open_dataset(out).labels] == [(crowd, flag)]


def test_what_people_type_is_understood(source, out, load):
    hand = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    voc(source / "a.xml", (" Landslide ", "10,5", " 20 ", 30, 40), ("landslide", 30, 40, 10, 20), BOX, extra=hand)
    result = load()
    assert boxes(out) == {"a.jpg": [BOX, BOX, ("landslide", 10.5, 20, 30, 40)]}
    assert noted(result, "wrong way round")
    assert noted(result, "letter case")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "b.xml: not well-formed"),
        ("<annotation><object><name>x</name></object></annotation>", "b.xml, object 1 has no <bndbox>"),
        ("<annotation><object><name>x</name><bndbox><xmin>nan</xmin></bndbox></object></annotation>", "not a number"),
    ],
)
def test_a_damaged_file_stops_the_import(source, out, load, content, message):
    voc(source / "a.xml", BOX)
    write(source / "b.xml", content)
    with pytest.raises(yaop.InputError, match=message):
        load()
    assert not out.exists()
