"""What `score` and `compare` return. The field names are the keys of their JSON."""

from dataclasses import dataclass

from yaop.evaluation.fair_images import LeftOut
from yaop.metrics.area_figures import AreaFigures
from yaop.metrics.bootstrap import Interval
from yaop.metrics.paired import Difference
from yaop.metrics.precision_recall import headline
from yaop.records.outline_column import Shapes
from yaop.records.rows import TruthRule

TITLES = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "false_alarm": "False alarm",
    "ap@0.5": "AP@0.5",
    "ap@0.7": "AP@0.7",
    "ap@0.9": "AP@0.9",
    "ap_mean": "Mean AP",
    "coco_ap": "COCO AP",
    "coco_ap50": "COCO AP50",
    "coco_ap75": "COCO AP75",
}
"""The title that tables show for each headline figure of boxes."""
OUTLINE_TITLES = {
    "area_iou": "Area IoU",
    "area_precision": "Area precision",
    "area_recall": "Area recall",
    "area_f1": "Area F1",
    **TITLES,
}
"""The same for outlines, which have the area figures too."""


@dataclass(frozen=True)
class Slice:
    """One row of a breakdown. A figure is None if it has no meaning, as for false positives by material."""

    name: str
    labels: int
    ignored_regions: int
    tp: int
    fp: int | None
    fn: int
    precision: float | None
    recall: float | None
    f1: float | None
    ap50: float | None
    """Uninterpolated AP at IoU 0.5."""


@dataclass(frozen=True)
class LandslideFree:
    """The false alarms on images that have no label and no ignored region."""

    images: int
    with_false_alarm: int
    share: float | None
    """The second number as a fraction of the first, or None if there are no such images."""


@dataclass(frozen=True)
class Scores:
    """One detector on one set of images. docs/metrics.md defines each figure."""

    shapes: Shapes
    images: int
    tp: int
    fp: int
    fn: int
    min_score: float
    precision: float
    recall: float
    f1: float
    false_alarm: float
    ap: dict[str, float]
    coco: dict[str, float]
    area: AreaFigures | None
    """The figures of the area that the outlines cover, or None if boxes are scored."""
    landslide_free: LandslideFree
    intervals: dict[str, Interval]
    """The 95% confidence intervals, under the keys of `headline`. It is empty if `resamples` was 0."""
    resampled: str
    """The kind of unit that the intervals resample: images, sites, grid cells or groups of them."""
    units: int
    """The number of those units."""
    errors: dict[str, int]
    false_alarms_by_reason: dict[str, int]
    """The number of false positives on sites that a field visit rejected, for each reason of rejection."""
    ignored_regions: int
    without_outline: int
    """How many of the ignored regions are true boxes with no outline. It is 0 if boxes are scored."""
    partly_unmapped: int
    """How many images have ground that nobody mapped, or that has no data."""
    left_out: LeftOut
    """The images that are not among `images`, since the model had seen them or did not run on them."""
    breakdowns: dict[str, list[Slice]]
    without_overlap: "Scores | None"
    """The scores without the images that overlap training images, or None if there are no such images or no others."""
    model: str | None
    truth: str
    splits: list[str]
    """The splits that the scored images are in."""
    version: str | None
    synthetic: bool
    rule: TruthRule | None
    """The rule that decided which sites are ground truth. It is None for labels from a file, such as COCO's."""
    field_verified: bool
    """Whether the dataset has any field visits. A caveat counts the sites that no visit has confirmed."""
    recaptured: int
    """How many images have other pixels than those that were labelled."""
    caveats: list[str]
    """Sentences that belong beside the figures wherever they are shown."""

    @property
    def headline(self) -> dict[str, float]:
        """The figures that have intervals, under flat keys such as `f1`, `ap@0.5` and `coco_ap`."""
        return headline(vars(self), self.ap, self.coco, vars(self.area) if self.area else None)


@dataclass(frozen=True)
class Comparison:
    """Two detectors on the same images."""

    first: Scores
    second: Scores
    differences: dict[str, Difference]
    """The first detector's figures minus the second's, under the keys of `Scores.headline`."""
    without_overlap: "Comparison | None"
    """The comparison without the images that overlap training images, if there are any."""
