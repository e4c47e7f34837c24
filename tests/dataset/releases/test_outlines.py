import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from msgspec.structs import replace
from pycocotools import mask as coco_masks

import yaop
from tests.builders import make_dataset
from yaop.geometry.tracing import mask_of, traced
from yaop.records.outline_column import outline_wkb


def speckled(label):
    """A mask inside the label's box, with many holes and parts."""
    mask = np.zeros((48, 48), bool)
    x, y = int(label.x1) + 1, int(label.y1) + 1
    mask[y : y + 8, x : x + 8] = np.random.default_rng(label.id).random((8, 8)) < 0.7
    return mask


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """In each split the first outline is only proposed. All the others are a model's, and accepted."""
    folder = make_dataset(tmp_path_factory.mktemp("outlines") / "dataset", size=48)
    with yaop.edit_dataset(folder) as edited:
        first = {edited.images.by_id[one.image_id].split: one.id for one in reversed(edited.labels.rows)}.values()
        edited.labels = edited.labels.upsert(
            replace(
                one,
                outline=outline_wkb(traced(speckled(one))),
                outline_state="proposed" if one.id in first else None,
                outlined_by="<sam>",
            )
            for one in edited.labels
        )
    yaop.commit(folder, "Outlines", tag="v1")
    return yaop.open_dataset(folder)


@pytest.fixture(scope="module")
def release(dataset):
    yaop.push(dataset, "lab/slides", dry_run=True, output=dataset.root.with_name("release"))
    return dataset.root.with_name("release")


def test_pull_restores_every_outline_and_the_card_counts_them(dataset, release, tmp_path):
    assert yaop.pull(release, tmp_path / "copy").hash == dataset.hash
    card = (release / "README.md").read_text(encoding="utf-8")
    assert "| train | 8 | 8 | 7 | 0 | 0 |" in card
    assert "&lt;sam&gt; (9)" in card
    assert "only proposed (3)" in card
    assert "- image-segmentation" in card


def test_a_stranger_gets_the_exact_pixels_by_following_the_card(dataset, release, tmp_path, monkeypatch):
    from datasets import config, load_dataset

    monkeypatch.setattr(config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    scope = {"data": (data := load_dataset(str(release), cache_dir=str(tmp_path)))}
    exec(re.findall(r"```python\n(.*?)```", (release / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1], scope)
    assert scope["mask"].shape == (48, 48)
    for row in data["train"]:
        label, (polygons,) = dataset.labels.by_id[row["objects"]["id"][0]], row["objects"]["segmentation"]
        if label.outline_state == "proposed":
            assert (polygons, set(np.unique(row["mask"]))) == (None, {0, 255})
        else:
            assert (np.array(row["mask"]) == speckled(label)).all()
            assert (mask_of(coco_masks.merge(coco_masks.frPyObjects(polygons, 48, 48))) == speckled(label)).all()


def test_an_export_imports_with_the_same_outlines(dataset, tmp_path):
    yaop.export_dataset(dataset, tmp_path / "hf", format="hf")
    yaop.import_dataset(tmp_path / "hf", tmp_path / "copy")
    assert {one.image_id: one.outline for one in yaop.open_dataset(tmp_path / "copy").labels} == {
        one.image_id: None if one.outline_state else one.outline for one in dataset.labels
    }


def test_a_held_release_has_no_outline_of_a_test_image(dataset, tmp_path):
    out = tmp_path / "held"
    yaop.push(dataset, "lab/slides", hold="test", board="b", board_shapes="outlines", dry_run=True, output=out)
    held = {one.outline for one in dataset.labels if dataset.images.by_id[one.image_id].split == "test"}
    published = set(pq.read_table(out / "yaop" / "labels.parquet")["outline"].to_pylist())
    assert (len(held), len(published), held & published) == (2, 10, set())
    rows = pq.read_table(next(out.glob("data/*/test-*")), columns=["mask", "objects", "ignored", "rejected"])
    assert {value for row in rows.to_pylist() for value in row.values()} == {None}
    card = (out / "README.md").read_text(encoding="utf-8")
    assert "| test | 2 | held | held | held | held |" in card
    assert "only proposed (2)" in card

    # Its board's shapes reach an outsider's submission.
    pulled = yaop.open_dataset(yaop.pull(out, tmp_path / "outsider").dataset)
    ids = pulled.images.where(pulled.images.has("split", ["test"])).column("id")
    boxes = yaop.Boxes.of([[0, 0, 9, 9]] * 2, image_id=ids, outline=[shapely.box(0, 0, 9, 9)] * 2)
    assert yaop.submit(pulled, yaop.Predictions(boxes, 0.5), name="A", output=tmp_path / "a").shapes == "outlines"


@pytest.mark.parametrize(
    ("segmentation", "area"),
    [
        ([[[2, 2, 8, 2, 8, 8]]], 18),
        ([[2, 2, 8, 2, 8, 8]], 18),
        ([{"size": [10, 10], "counts": [22, 6, 72]}], 6),
        ([{"size": [5, 20], "counts": [22, 6, 72]}], None),
        (["a mask"], None),
        ("a mask", None),
    ],
)
def test_other_sets_outlines_are_read_or_reported(tmp_path, segmentation, area):
    objects = {"bbox": [[2, 2, 6, 6]], "category": ["slide"], "segmentation": segmentation}
    row = {"file_name": "a.jpg", "width": 10, "height": 10, "objects": objects}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "train.parquet")
    done = yaop.import_dataset(tmp_path / "train.parquet", tmp_path / "dataset")
    (label,) = yaop.open_dataset(tmp_path / "dataset").labels
    assert (label.outline and shapely.from_wkb(label.outline).area) == area
    assert ("only their boxes were kept" in str(done)) == (area is None)
