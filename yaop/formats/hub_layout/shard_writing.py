"""Writing shards, and the card's header that tells `load_dataset` which belong together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, get_args

import pyarrow as pa
import pyarrow.parquet as pq

from yaop import atomic
from yaop.formats.hub_layout.columns import BOX_COLUMNS, RowBuilder, has_outlines, shard_schema
from yaop.progress import track
from yaop.records.rows import Image, ViewKind
from yaop.records.truth import Truth

UNLABELLED = "unlabelled"
SPLIT_NAMES = {"train": "train", "val": "validation", "test": "test", None: "unassigned"}

_UNPOSED = "unposed"
# The Hub's viewer reads a whole row group to show one row, and asks for small ones where rows hold images.
_GROUP_ROWS = 100
_GROUP_BYTES = 32 << 20
_COORDINATE_BYTES = 16
"""An outline's coordinate counts as twice its size, which keeps a shard under the number of values that is read."""
_SHARD_GROUPS = 16
"""A shard has at most this many row groups, which comes to about 512 MB."""


@dataclass(frozen=True)
class ShardImage:
    """An image, with the kind of view and the split whose shards it goes into."""

    image: Image
    kind: ViewKind | None
    split: str

    @staticmethod
    def of(image: Image) -> "ShardImage":
        """Place an image under its own kind of view and split, or under `UNLABELLED` if nobody has reviewed it."""
        split = SPLIT_NAMES[image.split] if image.reviewed else UNLABELLED
        return ShardImage(image, image.view.kind if image.view else None, split)


def write_shards(
    truth: Truth, images: Iterable[ShardImage], file_of: Callable[[Image], Path | None], folder: Path
) -> list[dict[str, Any]]:
    """Write each image once, with the file that `file_of` gives, and return the configurations for the card."""
    parts: defaultdict[tuple[str, str], list[ShardImage]] = defaultdict(list)
    for image in images:
        parts[image.kind or _UNPOSED, image.split].append(image)
    schema, rows = shard_schema(truth), RowBuilder(truth)
    for (kind, split), part in parts.items():
        (folder / "data" / kind).mkdir(parents=True, exist_ok=True)
        tracked = track(part, f"{kind} {split}")
        groups = _row_groups(rows.row(one.image, one.kind, file_of(one.image)) for one in tracked)
        for number, first in zip(count(), groups):
            with pq.ParquetWriter(folder / "data" / kind / f"{split}-{number:05}.parquet", schema) as shard:
                for group in chain([first], islice(groups, _SHARD_GROUPS - 1)):
                    shard.write_table(pa.Table.from_pylist(group, schema))
    kinds = [kind for kind in get_args(ViewKind) if any(kind == part[0] for part in parts)]
    return [_configuration("default", list(parts))] + [
        _configuration(kind, [part for part in parts if part[0] == kind]) for kind in kinds
    ]


def _row_groups(rows: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += sum(len(row[column]["bytes"]) for column in ("image", "original_image", "mask") if row.get(column))
        outlines = (outline for column in BOX_COLUMNS for outline in (row[column] or {}).get("segmentation", ()))
        size += _COORDINATE_BYTES * sum(len(ring) for outline in outlines for ring in outline or ())
        if len(group) == _GROUP_ROWS or size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _configuration(name: str, parts: list[tuple[str, str]]) -> dict[str, Any]:
    paths = {
        split: sorted(f"data/{kind}/{split}-*.parquet" for kind, own in parts if own == split)
        for split in (*SPLIT_NAMES.values(), UNLABELLED)
    }
    return {
        "config_name": name,
        "data_files": [{"split": split, "path": path} for split, path in paths.items() if path],
    }


def card_header(truth: Truth, configurations: list[dict[str, Any]], **metadata: Any) -> str:
    """Return the YAML block that a dataset card starts with."""
    from huggingface_hub import DatasetCardData

    tasks = ["object-detection", *["image-segmentation"] * has_outlines(truth)]
    header = DatasetCardData(task_categories=tasks, configs=configurations, **metadata)
    return f"---\n{header.to_yaml(line_break=chr(10))}\n---\n"


def write_hub_layout(truth: Truth, folder: Path) -> int:
    """Write a folder that `load_dataset` reads, and return the number of images whose unmapped ground was greyed."""
    configurations = write_shards(truth, map(ShardImage.of, truth.images), truth.files.pixels_path, folder)
    atomic.write_text(folder / "README.md", card_header(truth, configurations))
    partly_mapped = truth.images.where(truth.images.has("id", truth.boxes.image_id[truth.boxes.unmapped]))
    return sum(truth.files.pixels_path(image) is not None for image in partly_mapped)
