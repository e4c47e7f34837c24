"""Several detectors fused into one, as in HDL-WBF."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from yaop.arrays import Ints, Pixels
from yaop.detectors.inference.checked_detection import detect_checked
from yaop.detectors.inference.detect_images import NO_CATEGORY, category_ids
from yaop.detectors.protocol import Detector
from yaop.detectors.recipe import FusionSettings
from yaop.errors import InputError
from yaop.evaluation.fuse_predictions import DEFAULT_IOU, fuse_predictions
from yaop.evaluation.tuning import tune_fusion
from yaop.fusion.methods import cut
from yaop.records.boxes import Boxes, Predictions
from yaop.records.rows import Category
from yaop.records.table import Table
from yaop.records.truth import Truth


def fuse_members(settings: FusionSettings, members: Sequence[Predictions], iou: float) -> Predictions:
    """Fuse the members' boxes with the recipe's method and cut."""
    return fuse_predictions(members, method=settings.method, iou=iou, min_score=settings.cut)


def fusion_iou(settings: FusionSettings, val: Truth | None, found: Sequence[Predictions]) -> float:
    """Return the recipe's IoU threshold for fusion, or else the one with the best F1 on the validation images."""
    if settings.iou or val is None:
        return settings.iou or DEFAULT_IOU
    kept = found if settings.cut is None else [cut(each, settings.cut) for each in found]
    return tune_fusion(val, kept, method=settings.method).iou


@dataclass(frozen=True, eq=False)
class FusedDetector:
    """A detector that fuses the boxes of its members. Their classes are matched to its own by name."""

    name: str
    classes: tuple[str, ...]
    min_score: float | None
    members: Sequence[Detector]
    settings: FusionSettings
    iou: float

    @property
    def device(self) -> object:
        """The devices of those members that report one."""
        return "; ".join(dict.fromkeys(filter(None, (str(getattr(member, "device", "")) for member in self.members))))

    @cached_property
    def _positions(self) -> list[Ints]:
        own = Table.of(Category, [Category(id=position, name=name) for position, name in enumerate(self.classes)])
        return [category_ids(member, own, self.name) for member in self.members]

    def detect(self, images: Sequence[Pixels]) -> Boxes:
        found = []
        for member, positions in zip(self.members, self._positions, strict=True):
            boxes = detect_checked(member, images)
            if boxes.category_id.max(initial=0) >= len(positions):
                raise InputError(f"{member.name} returned a class that {self.name} does not have. Number them from 0.")
            boxes = replace(boxes, category_id=positions[boxes.category_id])
            found.append(Predictions(boxes[boxes.category_id != NO_CATEGORY], member.min_score))
        return fuse_members(self.settings, found, self.iou).boxes
