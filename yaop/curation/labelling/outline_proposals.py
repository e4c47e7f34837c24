"""Propose outlines for a dataset's boxes, with the outline assistant."""

from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Pixels
from yaop.curation.label_boxes import Clicks, corners_of
from yaop.curation.outlining.assistant import Assistant, outline_assistant
from yaop.dataset.store import Dataset
from yaop.errors import InputError
from yaop.formats.pictures import read_pixels
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Image, Label


def _pixels(dataset: Dataset, image: Image, clicks: Clicks = ()) -> Pixels:
    for x, y in clicks:
        if not (0 <= x <= image.width_px and 0 <= y <= image.height_px):
            raise InputError(f"{image.name}: the click at ({x:g}, {y:g}) is outside the image. Click inside it.")
    if (path := dataset.pixels_path(image)) is None:
        raise InputError(f"{image.name}: {dataset} does not have this image's file. Capture or import it again.")
    return read_pixels(path, image.name)


def _with_proposal(label: Label, outline: BaseGeometry, assistant: Assistant) -> Label:
    return replace(label, outline=outline_wkb(outline), outline_state="proposed", outlined_by=assistant.name)


def outline_at(dataset: Dataset, image: Image, inside: Clicks, outside: Clicks = ()) -> tuple[BaseGeometry, str]:
    """Return the outline of the landslide at some clicks, and the name of the model that drew it. Nothing is stored."""
    assistant = outline_assistant()
    outline = assistant.outline(_pixels(dataset, image, [*inside, *outside]), inside=inside, outside=outside)
    if outline is None:
        raise InputError(f"{image.name}: no landslide was found at the click. Draw a box around it instead.")
    return outline, assistant.name


def outline_label_in(dataset: Dataset, label_id: int, *, inside: Clicks = (), outside: Clicks = ()) -> Label:
    """Give one label of an open dataset a proposed outline, and return the label. Its box does not move.

    Clicks `inside` and `outside` the landslide guide the assistant. An earlier outline from a model is replaced, but
    one that a person drew or an inventory gave is not.
    """
    label = dataset.labels.by_id.get(label_id)
    if label is None or label.state == "dismissed" or label.origin == "unmapped":
        raise InputError(f"{dataset} has no box with the id {label_id}, or it was dismissed. Choose another box.")
    image, assistant = dataset.images.by_id[label.image_id], outline_assistant()
    if label.outline and label.outlined_by is None and label.outline_state != "dismissed":
        raise InputError(
            f"{image.name}: a person has outlined this box already. Edit that outline, or delete it first."
        )
    pixels = _pixels(dataset, image, [*inside, *outside])
    if (outline := assistant.outline(pixels, corners_of(label), inside=inside, outside=outside)) is None:
        raise InputError(f"{image.name}: no landslide was found in this box. Draw its outline by hand.")
    label = _with_proposal(label, outline, assistant)
    dataset.labels = dataset.labels.upsert([label])
    return label
