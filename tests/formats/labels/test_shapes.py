import base64

import pytest

import yaop
from tests.formats.labels.sources import boxes, column, noted, picture, write


def test_cvat_shapes_become_the_boxes_around_them(source, out, load):
    write(
        source / "annotations.xml",
        """<annotations><image name="a.jpg" subset="Validation" width="100" height="80">
        <box label="turned" xtl="10" ytl="20" xbr="50" ybr="40" rotation="90"/>
        <polygon label="polygon" points="1,2;9,2;5,7.5"/>
        <ellipse label="ellipse" cx="50" cy="40" rx="10" ry="5"/>
        <mask label="mask" rle="0, 6" left="3" top="4" width="2" height="3"/>
        <points label="point" points="1,1"/></image></annotations>""",
    )
    assert noted(load(), "no area")
    assert boxes(out)["a.jpg"] == [
        ("ellipse", 40, 35, 60, 45),
        ("mask", 3, 4, 5, 7),
        ("polygon", 1, 2, 9, 7.5),
        ("turned", 20, 10, 40, 50),
    ]
    assert column(out, "split") == {"a.jpg": "val"}


def test_cvat_video_tracks_are_refused(source, load):
    write(source / "annotations.xml", '<annotations><track id="0"/></annotations>')
    with pytest.raises(yaop.InputError, match="CVAT for images"):
        load()


def test_labelme_shapes_with_the_image_inside_the_file(tmp_path, source, out, load):
    data = picture(tmp_path / "elsewhere.png").read_bytes()
    shapes = [
        {"label": "dragged back", "shape_type": "rectangle", "points": [[30, 40], [10, 20]]},
        {"label": "circle", "shape_type": "circle", "points": [[50, 40], [53, 44]]},
        {"label": "parts", "points": [[1, 1], [2, 1], [2, 2]], "group_id": 0},
        {"label": "parts", "points": [[7, 7], [8, 7], [8, 9]], "group_id": 0},
        {"label": "crack", "shape_type": "line", "points": [[1, 1], [5, 5]]},
    ]
    embedded = base64.b64encode(data).decode()
    write(source / "a.json", {"shapes": shapes, "imagePath": "..\\pictures\\a.png", "imageData": embedded})
    assert noted(load(), "no area")
    expected = [("circle", 45, 35, 55, 45), ("dragged back", 10, 20, 30, 40), ("parts", 1, 1, 8, 9)]
    assert boxes(out) == {"a.png": expected}
    dataset = yaop.open_dataset(out)
    assert dataset.pixels_path(dataset.images.rows[0]).read_bytes() == data
