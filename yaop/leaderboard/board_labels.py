"""The form of a board's `labels.json`, `validation.json` and `images.json`.

They are COCO files that pycocotools can read, with a few more keys for each image. `score` reads those through
`yaop.dataset.published_truth`.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from yaop.dataset.releases.held_ids import held_name
from yaop.errors import InputError
from yaop.evaluation.outline_checks import labels_and_masks
from yaop.evaluation.resampling_units import resampling_units
from yaop.formats.labels.assembly import label_table, unmapped_labels
from yaop.formats.labels.coco_annotations import CocoAnnotation, Id, from_annotations, to_annotations
from yaop.formats.labels.outgoing import export_images
from yaop.formats.labels.pixel_outlines import Polygons, outline_of, polygons_of
from yaop.geometry.run_coding import measure_runs
from yaop.leaderboard.board_masks import masks_of
from yaop.records.boxes import Boxes
from yaop.records.image_set import ImageSet
from yaop.records.outline_column import Outlines, Shapes
from yaop.records.rows import OVERLAPS_TRAIN, Category, Image, Split, ViewKind
from yaop.records.table import Table
from yaop.records.truth import Truth


class ListedImage(Struct, frozen=True, omit_defaults=True):
    """An image of the board's split."""

    id: int
    file_name: str
    width: int
    height: int
    unit: int | None = None
    """The resampling unit. Images with the same unit are resampled together."""
    overlaps_train: bool = False
    overlaps_test: bool = False
    unmapped: Polygons | None = None
    """The outline of ground that nobody mapped. It is not an annotation, because other tools would use its box."""
    view: ViewKind | None = None
    synthetic: bool = False


class _Mask(Struct, frozen=True):
    size: tuple[Id, Id]
    counts: str


class _BoardAnnotation(CocoAnnotation, frozen=True, omit_defaults=True, gc=False):
    segmentation: _Mask | None = None
    """The label's accepted outline, if the board ranks by outlines."""


def _annotations(truth: Truth, image_ids: list[int], shapes: Shapes) -> list[_BoardAnnotation]:
    position = {image_id: index for index, image_id in enumerate(image_ids)}
    boxes = truth.boxes
    if shapes == "outlines":
        # The file must state an area for every label, and for outlines the default is that of the mask.
        boxes = dataclasses.replace(boxes, area=labels_and_masks(truth, Boxes.of([]))[0].area)
    boxes = boxes[~boxes.unmapped]
    # This is the order of `to_annotations`, so that each mask stays with its box.
    boxes = boxes[np.argsort([position[image_id] for image_id in boxes.image_id.tolist()], kind="stable")]
    runs = masks_of(boxes, truth) if shapes == "outlines" else [None] * len(boxes)
    masks = [_Mask((one["size"][0], one["size"][1]), one["counts"].decode()) if one else None for one in runs]
    return [
        _BoardAnnotation(**asdict(box), segmentation=mask)
        for box, mask in zip(to_annotations(boxes, image_ids), masks, strict=True)
    ]


def _boxes(annotations: Sequence[_BoardAnnotation]) -> Boxes:
    boxes, masks = from_annotations(annotations), [box.segmentation for box in annotations]
    if not any(masks):
        return boxes
    runs = Outlines.of_stored({"size": list(one.size), "counts": one.counts.encode()} if one else None for one in masks)
    # A table of labels holds only WKB. A traced mask has the same pixels when it is drawn again.
    return dataclasses.replace(boxes, outline=Outlines.of_shapes(runs.shapes))


class BoardLabels(Struct, frozen=True, omit_defaults=True):
    """The images and labels of one split, as a board stores them."""

    categories: list[Category]
    images: list[ListedImage]
    annotations: list[_BoardAnnotation] | None = None
    """The labels, or None if they are held."""
    unscored_images: list[ListedImage] = []
    """The split's other images, which are unlabelled or of other kinds of view."""
    ids_are_held: bool = False
    """Whether the images are listed under their held ids, and not under their own."""
    held_ids: dict[int, int] = {}
    """The held id of each scored image, if the labels are published. A submission may then use either id."""
    resampled: str | None = None
    """What the resampling units are, as in "sites"."""
    chained: bool = False
    """Whether those units overlap each other."""
    parent_class: int | None = None
    """The class that a model's class numbers may skip, as in `ImageSet`."""

    @staticmethod
    def of(truth: Truth, split: Split, shapes: Shapes) -> "BoardLabels":
        """Return the stored form of one split's ground truth. A board of boxes stores no label's outline."""
        units = resampling_units(truth)
        exported = export_images(truth)
        regions = {one.id: None if one.unmapped is None else polygons_of(one.unmapped) for one in exported}
        images = [
            replace(
                listed_image(image),
                unit=unit,
                overlaps_train=OVERLAPS_TRAIN in image.flags,
                unmapped=regions[image.id],
                view=image.view.kind if image.view else None,
                synthetic=image.synthetic,
            )
            for image, unit in zip(truth.images, units.of_image.tolist(), strict=True)
        ]
        others = truth.left_out.where(truth.left_out.has("split", [split]))
        annotations = _annotations(truth, list(regions), shapes)
        labels = BoardLabels(truth.categories.rows, images, annotations, list(map(listed_image, others)))
        return replace(labels, resampled=units.kind, chained=units.chained, parent_class=truth.parent_class)

    def scores_like(self, other: "BoardLabels") -> bool:
        """Return whether the two are equal, apart from the keys that only describe them, which older boards lack."""

        def bare(labels: BoardLabels) -> BoardLabels:
            images = [replace(image, view=None, synthetic=False) for image in labels.images]
            return replace(labels, images=images, resampled=None, chained=False, parent_class=None)

        return bare(self) == bare(other)

    def without_labels(self, held_ids: Mapping[int, int] | None = None) -> "BoardLabels":
        """Return only the images' ids and sizes, because a name or a resampling unit could reveal a site.

        With `held_ids`, the images are listed under those ids, and sorted by them.
        """

        def bare(images: list[ListedImage]) -> list[ListedImage]:
            by_id = {held_ids.get(image.id) if held_ids else image.id: image for image in images}
            known = sorted(one for one in by_id if one is not None)
            return [ListedImage(one, held_name(one), by_id[one].width, by_id[one].height) for one in known]

        held = self.ids_are_held or bool(held_ids)
        scored, others = bare(self.images), bare(self.unscored_images)
        return BoardLabels(self.categories, scored, None, others, held, parent_class=self.parent_class)

    def image_set(self, name: str, split: Split) -> ImageSet:
        """Return the images without labels, which is all that is needed to check predictions."""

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

        categories, others = Table.of(Category, self.categories), table(self.unscored_images)
        return ImageSet(name, categories, table(self.images), left_out=others, parent_class=self.parent_class)

    def truth(self, name: str, split: Split) -> Truth | None:
        """Return the ground truth, or None if the labels are held."""
        if self.annotations is None:
            return None
        images = self.image_set(name, split)
        labels = label_table(np.array([box.id for box in self.annotations], int), _boxes(self.annotations))
        outlines = {one.id: outline_of(one.unmapped, f"{name}, image {one.id}") for one in self.images if one.unmapped}
        labels = labels.upsert(unmapped_labels(outlines, images.categories))
        return Truth(**vars(images), labels=labels)

    def require_consistent(self, place: object) -> None:
        """Stop unless the file is one that `of` could have written."""
        images, classes = {image.id for image in self.images}, {category.id for category in self.categories}
        every, boxes = self.images + self.unscored_images, self.annotations or ()
        numbers: list[float] = [n for image in every for n in (image.id, image.width, image.height, image.unit or 0)]
        numbers += [*self.held_ids.values(), *classes, *(number for box in boxes for number in box.bbox)]
        if (
            not 0 < len(images) == len(self.images)
            or not 0 < len(classes) == len(self.categories)
            or len(set(self.held_ids.values())) != len(self.held_ids)
            or (self.held_ids and set(self.held_ids) != images)
            or max(map(abs, numbers)) >= 2**63
            or any(box.image_id not in images or box.category_id not in classes for box in boxes)
        ):
            raise InputError(
                f"{place}: its ids are missing, repeated or unknown, or a number is too large. Make the board again."
            )
        if masked := [(box, box.segmentation) for box in boxes if box.segmentation]:
            sizes = {image.id: (image.height, image.width) for image in self.images}
            sound = measure_runs([mask.counts.encode() for _, mask in masked], [mask.size for _, mask in masked]).sound
            for (box, mask), is_sound in zip(masked, sound, strict=True):
                if not is_sound or mask.size != sizes[box.image_id]:
                    raise InputError(
                        f"{place}, annotation {box.id}: its run lengths do not cover its image. Make the board again."
                    )


def listed_image(image: Image) -> ListedImage:
    """Return an image's id, name and size."""
    return ListedImage(image.id, image.name, image.width_px, image.height_px)
