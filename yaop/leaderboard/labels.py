"""A board's labels: a COCO file that pycocotools reads, with what intervals need beside each image."""

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from yaop.dataset.flags import OVERLAPS_TRAIN
from yaop.errors import InputError
from yaop.evaluation.inputs import NoPixels
from yaop.evaluation.units import resampling_units
from yaop.formats.labels.coco_writer import coco_document
from yaop.geometry.boxes import from_xywh
from yaop.records.rows import Category, Image, Label, Split
from yaop.records.table import Table
from yaop.records.truth import Truth


class ListedImage(Struct, frozen=True, omit_defaults=True):
    """An image of the board's split."""

    id: int
    file_name: str
    width: int
    height: int
    unit: int | None = None
    """Shared by images that are resampled as one."""
    overlaps_train: bool = False
    overlaps_test: bool = False


class Annotation(Struct, frozen=True):
    """A label, or with `iscrowd` an ignored region."""

    id: int
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float
    iscrowd: int


class Labels(Struct, frozen=True, omit_defaults=True):
    """Every score on a board is computed from this form, whether it came from the board's folder or from a dataset."""

    categories: list[Category]
    images: list[ListedImage]
    annotations: list[Annotation] | None = None
    """None where they are held."""
    unscored_images: list[ListedImage] = []
    """The split's other images: those not labelled, and other kinds of view."""

    @staticmethod
    def of(truth: Truth, split: Split) -> "Labels":
        """The labels of one split's truth."""
        units = resampling_units(truth).of_image.tolist()
        images = [
            replace(listed(image), unit=unit, overlaps_train=OVERLAPS_TRAIN in image.flags)
            for image, unit in zip(truth.images, units, strict=True)
        ]
        others = truth.left_out.where(truth.left_out.has("split", [split]))
        annotations = msgspec.convert(coco_document(truth)["annotations"], list[Annotation])
        return Labels(truth.categories.rows, images, annotations, list(map(listed, others)))

    def held(self) -> "Labels":
        """Ids and sizes alone. A name may tell of a site, and a unit tells which images show the same one."""
        images, others = (
            [ListedImage(image.id, f"held-{image.id}.jpg", image.width, image.height) for image in part]
            for part in (self.images, self.unscored_images)
        )
        return Labels(self.categories, images, None, others)

    def truth(self, name: str, split: Split) -> Truth:
        """What the scorer takes. Where the labels are held it has none, and serves only to check predictions."""

        def table(images: list[ListedImage]) -> Table[Image]:
            return Table.from_columns(
                Image,
                id=[image.id for image in images],
                name=[image.file_name for image in images],
                width_px=[image.width for image in images],
                height_px=[image.height for image in images],
                split=[split] * len(images),
                reviewed=[True] * len(images),
                group=[image.unit for image in images],
                flags=[[OVERLAPS_TRAIN] * image.overlaps_train for image in images],
            )

        boxes = self.annotations or []
        corners = from_xywh(np.array([box.bbox for box in boxes], np.float64).reshape(-1, 4))
        labels = Table.from_columns(
            Label,
            **{field: [getattr(box, field) for box in boxes] for field in ("id", "image_id", "category_id", "area")},
            **dict(zip(("x1", "y1", "x2", "y2"), corners.T.tolist(), strict=True)),
            crowd=[bool(box.iscrowd) for box in boxes],
        )
        categories = Table.of(Category, self.categories)
        return Truth(name, categories, table(self.images), labels, NoPixels(), left_out=table(self.unscored_images))

    def require_consistent(self, place: object) -> None:
        """Stop unless the file is one that `of` could have written."""
        images, classes = {image.id for image in self.images}, {category.id for category in self.categories}
        every, boxes = self.images + self.unscored_images, self.annotations or ()
        numbers: list[float] = [n for image in every for n in (image.id, image.width, image.height, image.unit or 0)]
        numbers += [*classes, *(number for box in boxes for number in (box.id, *box.bbox))]
        if (
            not 0 < len(images) == len(self.images)
            or not 0 < len(classes) == len(self.categories)
            or max(map(abs, numbers)) >= 2**63
            or any(box.image_id not in images or box.category_id not in classes for box in boxes)
        ):
            raise InputError(
                f"{place}: its ids are missing, repeated or unknown, or a number is too large. Make the board again."
            )


def listed(image: Image) -> ListedImage:
    """An image's id, name and size."""
    return ListedImage(image.id, image.name, image.width_px, image.height_px)
