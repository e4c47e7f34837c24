"""Joining several sets of images, and their ground truth, into one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from yaop.records.class_names import find_classes, with_classes
from yaop.records.image_set import ImageSet, PixelSource
from yaop.records.rows import Category, Image, Label, Site, stable_id
from yaop.records.table import Table
from yaop.records.truth import Truth


@dataclass(frozen=True)
class _JoinedFiles:
    originals: dict[int, tuple[PixelSource, Image]]

    def pixels_path(self, image: Image) -> Path | None:
        files, original = self.originals[image.id]
        return files.pixels_path(original)


def joined_id(number: int, own_id: int) -> int:
    """Return the id that a row of the part with this number, from 1, has after joining."""
    return stable_id(number, own_id)


def _image_of_part(number: int, image: Image) -> Image:
    return replace(
        image,
        id=joined_id(number, image.id),
        name=f"{number}/{image.name}",
        group=None if image.group is None else joined_id(number, image.group),
        view=image.view and replace(image.view, target=f"{number}/{image.view.target}"),
    )


def join_images(parts: Sequence[ImageSet]) -> ImageSet:
    """Return the images of several sets as one set, with their classes matched by name.

    Two sets may use the same ids and names. So in the result an image of the second set has the id `joined_id(2, id)`
    and a name that starts with "2/". Groups and sites are kept apart in the same way.
    """
    categories = Table.of(Category)
    for part in parts:
        categories = with_classes(categories, part.categories.column("name"))
    numbered = list(enumerate(parts, 1))
    return ImageSet(
        " and ".join(part.name for part in parts),
        categories,
        Table.of(Image, (_image_of_part(n, image) for n, part in numbered for image in part.images)),
        _JoinedFiles({joined_id(n, image.id): (part.files, image) for n, part in numbered for image in part.images}),
        left_out=Table.of(Image, (_image_of_part(n, image) for n, part in numbered for image in part.left_out)),
    )


def join_truths(parts: Sequence[Truth]) -> Truth:
    """Return the images of several truths as `join_images` does, each with its own labels and sites."""
    joined, numbered = join_images(parts), list(enumerate(parts, 1))

    def labels_of_part(number: int, part: Truth, labels: Table[Label]) -> list[Label]:
        ids = find_classes(part.categories.column("name"), joined.categories)
        category_ids = dict(zip(part.categories.by_id, ids, strict=True))
        return [
            replace(
                label,
                id=joined_id(number, label.id),
                image_id=joined_id(number, label.image_id),
                category_id=category_ids[label.category_id],
                site_id=label.site_id and f"{number}/{label.site_id}",
            )
            for label in labels
        ]

    return Truth(
        **vars(joined),
        labels=Table.of(Label, (label for n, part in numbered for label in labels_of_part(n, part, part.labels))),
        rejected=Table.of(Label, (label for n, part in numbered for label in labels_of_part(n, part, part.rejected))),
        sites=Table.of(Site, (replace(site, id=f"{n}/{site.id}") for n, part in numbered for site in part.sites)),
        statuses={f"{n}/{site}": status for n, part in numbered for site, status in part.statuses.items()},
        reasons={f"{n}/{site}": reason for n, part in numbered for site, reason in part.reasons.items()},
    )
