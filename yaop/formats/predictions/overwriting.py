"""Make sure that new predictions replace only a file of earlier predictions."""

from pathlib import Path

import msgspec

from yaop import atomic
from yaop.formats.predictions.notes import Notes, notes_path
from yaop.formats.predictions.prediction_tables import has_only_prediction_columns
from yaop.formats.predictions.reading import read_raw_predictions
from yaop.formats.text import read_json


def _holds_only_predictions(path: Path) -> bool:
    if path.suffix.lower() == ".json":
        # A whole COCO file is an object and not a list. It may hold labels even if its boxes have scores.
        read_json(path, list[msgspec.Raw])
    elif not has_only_prediction_columns(path):
        return False
    return bool(read_raw_predictions(path, by_name=False, outlines=False))


def _holds_only_notes(path: Path) -> bool:
    return read_json(path, dict[str, msgspec.Raw]).keys() <= set(Notes.__struct_fields__)


def require_only_predictions_at(path: Path) -> None:
    """Stop if writing predictions to this path would destroy a file that holds something else."""
    if path.suffix.lower() != ".parquet":
        atomic.require_replaceable(notes_path(path), f"the notes that belong beside {path.name}", _holds_only_notes)
    atomic.require_replaceable(path, "a file of predictions", _holds_only_predictions)
