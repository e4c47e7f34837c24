"""A detector's boxes on a dataset, for proposals and for the QA pass."""

from pathlib import Path

from yaop.dataset.store import Dataset
from yaop.formats.labels.class_lists import class_names
from yaop.formats.predictions.checks import require_sound
from yaop.formats.predictions.reading import checked, read_listed
from yaop.records.boxes import Predictions, PredictionsRef
from yaop.records.rows import Category
from yaop.records.table import Table
from yaop.records.truth import Truth

DEFAULT_CLASS = "landslide"


def predictions_on(
    dataset: Dataset, source: PredictionsRef, classes: str | None, columns: str | None
) -> tuple[Predictions, Table[Category]]:
    """Checked boxes on any image, reviewed or not, and their classes: the detector's if the dataset has none."""

    def everything(names: list[str] | None) -> Truth:
        new = Table.of(Category, (Category(id=n, name=name) for n, name in enumerate(names or [DEFAULT_CLASS], 1)))
        return Truth(str(dataset), dataset.categories or new, dataset.images, dataset.labels, dataset)

    given = None if classes is None else class_names(classes)
    if isinstance(source, Predictions):
        require_sound(source.boxes, truth := everything(given), "the predictions")
        return source, truth.categories
    listed = read_listed(Path(source), columns)
    truth = everything(listed.class_names or given)
    return checked(listed, truth, given), truth.categories
