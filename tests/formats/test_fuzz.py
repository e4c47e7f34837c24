"""Sound files, damaged at random: each is read, or is refused with an InputError."""

import io
import json
import random
import re
import shutil
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import yaop
from tests.formats.labels.sources import coco, picture, voc, write
from yaop.formats.pictures import probe, read_pixels

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROUNDS = 25

_TOKEN = re.compile(rb'"[^"]*"|[\w.]+|\[[^][]*\]')
_ODD = (
    b'0 -1 -0.0 1e308 -1e308 1e999 NaN Infinity 9223372036854775807 99999999999999999999 1.5 null true [] {} [[]] "" '
    b'"\\ud800" "\\u0000" "/" ".." "../x" "=1+1" "1" [1,2] [1e308,1e308,1e308,1e308] \xc2\xb2 \xff \0 < & , ; - *a .'
).split()
_HEADER, _ROW = ["image", "class", "score", "x1", "y1", "x2", "y2"], ["a.jpg", "landslide", 0.9, 1, 2, 30, 40]
_RESULT = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40], "score": 0.9}


def damaged(data, rng, *, binary=False):
    for _ in range(rng.choice([1, 1, 2])):
        if binary or rng.random() < 0.1 or not (tokens := list(_TOKEN.finditer(data))):
            at = rng.randrange(len(data) + 1)
            new = rng.choice([b"\0", b"\xff", b"\xff\xff\xff\x7f", rng.randbytes(1), rng.randbytes(1)])
            data = data[:at] if rng.random() < 0.1 else data[:at] + new + data[at + len(new) :]
        else:
            token = rng.choice(tokens)
            data = data[: token.start()] + rng.choice([*_ODD, b"", rng.choice(tokens)[0]]) + data[token.end() :]
    return data


def with_damaged_entry(data, rng):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        chosen = rng.choice([name for name in old.namelist() if "theme" not in name])
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), rng) if name == chosen else old.read(name))
    return file.getvalue()


def survives(paths, read):
    read()
    sound, refused = {path: path.read_bytes() for path in paths}, 0
    for seed in range(ROUNDS):
        path = (rng := random.Random(seed)).choice(paths)
        if path.suffix == ".xlsx" and seed % 4:
            path.write_bytes(with_damaged_entry(sound[path], rng))
        else:
            binary = path.suffix not in (".json", ".xml", ".txt", ".yaml", ".csv")
            path.write_bytes(damaged(sound[path], rng, binary=binary))
        try:
            read()
        except yaop.InputError:
            refused += 1
        except Exception as error:
            error.add_note(f"seed {seed}, {path.name}: {path.read_bytes()[:700]!r}")
            raise
        path.write_bytes(sound[path])
    assert refused


def label_files(kind, folder):
    picture(folder / "a.jpg")
    match kind:
        case "coco":
            return [coco(folder / "a.json", {1: "a.jpg"}, [{"bbox": [1, 2, 30, 40], "area": 9, "iscrowd": 0}])]
        case "coco-outlines":
            outlines = [
                [[1, 2, 9, 2, 9, 8]],
                {"counts": [5, 3, 7992], "size": [80, 100]},
                {"counts": "53hi7", "size": [80, 100]},
            ]
            return [coco(folder / "a.json", {1: "a.jpg"}, [{"segmentation": one} for one in outlines])]
        case "voc":
            return [voc(folder / "a.xml", ("x", 1, 2, 30, 40)), write(folder / "ImageSets/Main/val.txt", "a")]
        case "yolo":
            return [
                write(folder / "a.txt", "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.2 0.1 0.2 0.3\n"),
                write(folder / "data.yaml", "train: [list.txt]\nval: images\nnames:\n  0: x\n  1: y\n"),
                write(folder / "list.txt", "./a.jpg\n"),
            ]
        case "cvat":
            shapes = (
                '<box label="x" xtl="1" ytl="2" xbr="30" ybr="40" rotation="5"/><polygon label="x" points="1,2;9,8"/>'
                '<ellipse label="x" cx="9" cy="9" rx="2" ry="3"/>'
                '<mask label="x" left="1" top="1" width="2" height="2" rle="1, 3"/>'
            )
            image = f'<image name="a.jpg" width="100" height="80" subset="val">{shapes}</image>'
            return [write(folder / "a.xml", f"<annotations>{image}</annotations>")]
        case "labelme":
            shapes = [{"label": "x", "points": [[9, 9], [5, 6]], "shape_type": one} for one in ("circle", "polygon")]
            content = {
                "shapes": shapes,
                "imagePath": "a.jpg",
                "imageData": "AAAA",
                "imageWidth": 100,
                "imageHeight": 80,
            }
            return [write(folder / "a.json", content)]
        case "masks":
            Image.fromarray(np.eye(8, dtype=np.uint8)).save(folder / "a_mask.png")
            return [folder / "a_mask.png"]


@pytest.mark.parametrize("kind", ["coco", "coco-outlines", "voc", "yolo", "cvat", "labelme", "masks"])
def test_labels(tmp_path, kind):
    def import_and_export():
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        yaop.import_dataset(tmp_path / "in", tmp_path / "out/dataset")
        yaop.export_dataset(
            tmp_path / "out/dataset", tmp_path / "out/export", format=kind.replace("masks", "voc").partition("-")[0]
        )

    survives(label_files(kind, tmp_path / "in"), import_and_export)


def test_zips(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(voc(tmp_path / "a.xml", ("x", 1, 2, 30, 40)), "train/a.xml")
    survives([tmp_path / "a.zip"], lambda: yaop.load_truth(tmp_path / "a.zip"))


@pytest.mark.parametrize("name", ["list.json", "named.json", "whole.json", "a.txt", "p.csv", "p.xlsx", "p.parquet"])
def test_predictions(tmp_path, name):
    truth = yaop.load_truth(coco(tmp_path / "whole.json", {1: "a.jpg"}, [_RESULT]))
    write(tmp_path / "list.json", json.dumps([_RESULT] * 2))
    write(tmp_path / "list.meta.json", {"min_score": 0.3, "boxes": 2, "images": {"1": "a.jpg"}})
    write(tmp_path / "named.json", json.dumps([_RESULT | {"image_id": "a", "file_name": "a.jpg"}]))
    write(tmp_path / "a.txt", "0 0.5 0.5 0.2 0.2 0.9\n" * 2)
    write(tmp_path / "p.csv", "\n".join(",".join(map(str, row)) for row in (_HEADER, _ROW, _ROW)))
    pq.write_table(pa.Table.from_pylist([dict(zip(_HEADER, _ROW, strict=True))]), tmp_path / "p.parquet")
    book = openpyxl.Workbook()
    list(map(book.active.append, (_HEADER, _ROW)))
    book.save(tmp_path / "p.xlsx")
    paths = list(tmp_path.glob(name.replace("list", "list*")))
    survives(sorted(paths), lambda: yaop.score(truth, yaop.read_predictions(tmp_path / name, truth)))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp", "a.webp", "deep.tif"])
def test_images(tmp_path, name):
    path = picture(tmp_path / name, (3, 2), orientation=6)
    if name == "deep.tif":
        Image.fromarray(np.eye(3, dtype=np.float32) / 2).save(path)

    def read():
        header = probe(path.read_bytes(), path)
        assert read_pixels(path).shape == (header.height_px, header.width_px, 3)

    survives([path], read)
