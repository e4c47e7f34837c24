"""Labels for datasets whose image ids are `stable_id` of their names."""

import yaop
from yaop.records.rows import Label, stable_id
from yaop.records.table import Table


def box(image, x1, y1, x2, y2, **fields):
    corners = dict(zip(("x1", "y1", "x2", "y2"), map(float, (x1, y1, x2, y2)), strict=True))
    return Label(
        id=stable_id(image, x1, y1, x2, y2), image_id=stable_id(image), **{"category_id": 1} | corners | fields
    )


def set_labels(folder, *labels):
    with yaop.edit_dataset(folder) as dataset:
        dataset.labels = Table.of(Label, labels)
    return folder
