"""The checks that every edit must pass: unique ids, valid references, valid shapes, and no visit changed."""

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from yaop.dataset.store import Dataset
from yaop.dataset.stored_outlines import outline_faults
from yaop.errors import InputError
from yaop.records.rows import Visit
from yaop.records.truth import boxes_of

_UNIQUE_NAMES = ("images", "categories")
_REFERENCES = (
    ("labels", "image_id", "images"),
    ("labels", "category_id", "categories"),
    ("labels", "site_id", "sites"),
    ("visits", "site_id", "sites"),
    ("images", "terrain_id", "terrains"),
)
"""Each entry is a table, one of its fields, and the table whose ids that field holds."""


def require_consistent(dataset: Dataset, tables: Collection[str]) -> None:
    """Raise `InputError` at the first check that one of the named tables fails."""
    for name in tables:
        for field in ("id", "name") if name in _UNIQUE_NAMES else ("id",):
            counts = getattr(dataset, name).arrow[field].value_counts()
            if len(repeated := counts.field("values").filter(pc.greater(counts.field("counts"), 1))):
                raise InputError(f'{dataset}: two {name} have the {field} "{repeated[0]}". Each must have its own.')
    for name, field, target in _REFERENCES:
        if name in tables or target in tables:
            table = getattr(dataset, name)
            used = table.arrow[field].drop_null()
            if len(unknown := used.filter(pc.invert(pc.is_in(used, getattr(dataset, target).arrow["id"])))):
                raise InputError(
                    f'{dataset}: {name} refer to the {field} "{unknown[0]}", which is not in {target}. '
                    "Add that row, or remove the rows that refer to it."
                )
    if "labels" in tables:
        corners = boxes_of(dataset.labels).xyxy
        valid = np.isfinite(corners).all(axis=1) & (corners[:, 2:] >= corners[:, :2]).all(axis=1)
        for label in dataset.labels.where(~valid):
            raise InputError(
                f"{dataset}: label {label.id} is inverted or not finite: {corners[~valid][0].tolist()}. "
                "Correct or remove it."
            )
        _require_valid_outlines(dataset)
    if "visits" in tables:
        _require_history_kept(dataset)


def _require_valid_outlines(dataset: Dataset) -> None:
    """Check only the outlines that this edit made, since reading them all would slow every edit of a large dataset."""
    labels = dataset.labels
    if labels.arrow["outline"].null_count < len(labels):
        stored = pc.is_in(labels.arrow["outline"], dataset.as_stored("labels").arrow["outline"]).to_numpy()
        for fault in outline_faults(labels.where(~stored), dataset.images, must_fit=False):
            raise InputError(f"{dataset}: {fault}. Correct or remove it.")


def _require_history_kept(dataset: Dataset) -> None:
    public = [field for field in Visit.__struct_fields__ if field not in Visit.UNHASHED]
    for old in dataset.as_stored("visits"):
        new = dataset.visits.by_id.get(old.id)
        if new is None or any(getattr(old, field) != getattr(new, field) for field in public):
            raise InputError(
                f'{dataset}: the visit to "{old.site_id}" on {old.date} would be changed or removed. Visits can only '
                "be added. To correct one, record a later visit."
            )
