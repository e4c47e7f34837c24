"""The interface that every detector has."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from yaop.arrays import Pixels
from yaop.detectors.training_record import TrainingRecord
from yaop.records.boxes import Boxes


@runtime_checkable
class Detector(Protocol):
    """Anything that turns a batch of images into boxes."""

    @property
    def name(self) -> str: ...

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The names of its classes, or None if it uses the dataset's classes in order of id."""

    @property
    def min_score(self) -> float | None:
        """Its confidence threshold. `detect` also returns the boxes below it, because AP needs them."""

    def detect(self, images: Sequence[Pixels]) -> Boxes:
        """Return boxes whose `image_id` is a position in `images`, and `category_id` a position in `classes`.

        A box may have an outline, as a shape or as a mask of the size of its image.
        """


@dataclass(frozen=True, eq=False)
class Wrapper:
    """A detector that passes images on to another. Subclasses tile or flip them on the way."""

    inner: Detector
    training_record: TrainingRecord | None = field(default=None, kw_only=True)
    """What the inner detector was trained on. `load_detector` sets it on the outermost wrapper."""

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self.inner.classes

    @property
    def min_score(self) -> float | None:
        return self.inner.min_score

    @property
    def device(self) -> object:
        return getattr(self.inner, "device", "")

    def detect(self, images: Sequence[Pixels]) -> Boxes:
        return self.inner.detect(images)
