"""A user's own function as a detector."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

import numpy as np

from yaop.arrays import Floats, Pixels
from yaop.errors import InputError, counted
from yaop.evaluation.mask_arrays import outlines_of_masks
from yaop.formats.predictions.checks import entries_of, require_boxes, require_pixels
from yaop.records.boxes import Boxes

DetectFunction = Callable[[list[Pixels]], Any]
"""A function that takes RGB images, and returns for each an N by 6 array of x1, y1, x2, y2, score and class.

With outlines, it returns for each image a dict of such `boxes` and of `masks`, which is N by height by width.
"""


@contextmanager
def _users_code(name: str, import_path: str | None) -> Iterator[None]:
    """Let the user's code import from its own folder, and report its exceptions as errors with a file and line."""
    if import_path:
        sys.path.append(import_path)
    try:
        yield
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = "" if isinstance(error, SyntaxError) else f" ({place.filename}, line {place.lineno})"
        raise InputError(
            f"{name} raised {type(error).__name__}: {error}{where}. Correct the function, and run the command again."
        ) from error
    finally:
        if import_path and import_path in sys.path:
            sys.path.remove(import_path)


@dataclass(frozen=True)
class FunctionDetector:
    """A detector that calls a user's function and checks its result. Class 0 is the dataset's first class."""

    name: str
    function: DetectFunction
    import_path: str | None = None
    """A folder that is on `sys.path` while the function runs."""
    classes = min_score = None

    def _rows(self, result: Any, index: int) -> Floats:
        def refusal(cause: str) -> InputError:
            return InputError(
                f"{self.name}, image {index + 1} of a batch: {cause}. "
                "Return for each image an N×6 array: x1, y1, x2, y2 in pixels, score, class from 0. "
                'With outlines, return a dict of such "boxes" and of "masks" (N×H×W).'
            )

        if isinstance(result, Mapping):
            if "boxes" not in result or result.keys() - {"boxes", "masks"}:
                raise refusal(f"it returned a dict with the keys {list(result)}")
            result = result["boxes"]
        try:
            rows = np.array(result.tolist() if hasattr(result, "tolist") else result, dtype=np.float64)
        except (TypeError, ValueError):
            raise refusal(f"it returned a {type(result).__name__} that is not an array of numbers") from None
        if rows.size == 0:
            return np.empty((0, 6))
        if rows.ndim != 2 or rows.shape[1] != 6:
            raise refusal(f"it returned {'nothing' if result is None else f'an array of shape {rows.shape}'}")
        if (odd := rows[:, 5] != rows[:, 5].round().clip(0, 1e6)).any():
            raise refusal(f"the row {rows[odd][0].tolist()} has a class that is not 0, 1, 2, ...")
        return rows

    def _boxes(self, result: Any, index: int) -> Boxes:
        rows = self._rows(result, index)
        boxes = Boxes.of(rows[:, :4], image_id=index, category_id=rows[:, 5], score=rows[:, 4])
        if not isinstance(result, Mapping) or result.get("masks") is None:
            return boxes
        try:
            return replace(boxes, outline=outlines_of_masks(result["masks"], len(boxes)))
        except InputError as error:
            raise InputError(f"{self.name}, image {index + 1} of a batch: {error}") from None

    def detect(self, images: Sequence[Pixels]) -> Boxes:
        with _users_code(self.name, self.import_path):
            # The function may change its images, and the next tile, flip or member of a fusion shares their memory.
            returned = self.function([image.copy() for image in images])
            results = [] if returned is None else list(returned)
        if len(results) != len(images):
            raise InputError(
                f"{self.name} returned {counted(len(results), 'result')} for {counted(len(images), 'image')}. "
                "Return a list with one array for each image."
            )
        boxes = Boxes.join([self._boxes(result, index) for index, result in enumerate(results)])
        place = entries_of(self.name)
        require_boxes(boxes, place)
        require_pixels(boxes, place)
        return boxes


def load_function(path: Path, name: str) -> FunctionDetector:
    """Run a Python file and take a function from it. It may import the files beside it."""
    loader = SourceFileLoader(f"yaop_user_{path.stem}", str(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    # As in an ordinary import, dataclasses and pickle need to find the module under its name.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    folder = str(path.resolve().parent)
    import_path = None if folder in sys.path else folder
    with _users_code(str(path), import_path):
        loader.exec_module(module)
    if not callable(function := getattr(module, name, None)):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == spec.name]
        raise InputError(f'{path} has no function "{name}". It has: {", ".join(own) or "none"}.')
    return FunctionDetector(f"{path.name}:{name}", function, import_path)
