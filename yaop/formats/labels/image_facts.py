"""What an export records about an image besides its boxes: its licence, its credit and its unmapped ground.

A COCO file holds these facts in its image entries. The other formats have no place for them, so they get `FACTS_FILE`.
"""

import msgspec
from msgspec import Struct

from yaop.formats.json_rows import decode_loosely
from yaop.formats.labels.folder_layout import pairing_key
from yaop.formats.labels.labelset import SourceImage
from yaop.formats.labels.outgoing import ExportFolder, ExportImage
from yaop.formats.labels.pixel_outlines import Polygons, outline_of, polygons_of
from yaop.formats.labels.tree import SourceTree
from yaop.formats.text import read_bytes

FACTS_FILE = "yaop-images.json"


class ImageFacts(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The facts of one image. Other tools ignore these keys, and yaop reads them back."""

    licence: str | None = None
    credit: str | None = None
    synthetic: bool = False
    unmapped: Polygons | None = None
    unlabelled: bool = False
    """Whether nobody had labelled the image when it was exported. Having no boxes then does not mean being empty."""

    @staticmethod
    def of(image: ExportImage) -> "ImageFacts":
        """Return the facts of an image that is being exported."""
        row, unmapped = image.row, None if image.unmapped is None else polygons_of(image.unmapped)
        return ImageFacts(
            licence=row.licence,
            credit=row.credit,
            synthetic=row.synthetic,
            unmapped=unmapped,
            unlabelled=not row.reviewed,
        )

    def add_to(self, entry: SourceImage, place: object) -> None:
        """Give the facts to an image that is being imported."""
        entry.licence = " ".join((self.licence or "").split()) or entry.licence
        entry.credit = self.credit or entry.credit
        entry.synthetic |= self.synthetic
        entry.sent_unlabelled |= self.unlabelled
        if self.unmapped:
            unmapped = outline_of(self.unmapped, place)
            entry.unmapped = unmapped if entry.unmapped is None else entry.unmapped.union(unmapped)


def write_image_facts(out: ExportFolder, paths: list[str]) -> None:
    """Write the facts file, unless there are no facts. `paths` gives each image's path in the export."""
    facts = {path: ImageFacts.of(image) for path, image in zip(paths, out.images, strict=True)}
    if facts := {path: one for path, one in facts.items() if one != ImageFacts()}:
        out.write(FACTS_FILE, msgspec.json.encode(facts))


def read_image_facts(tree: SourceTree, entries: list[SourceImage]) -> None:
    """Add the facts in the source's facts files to its entries."""
    paths = {FACTS_FILE, *(path for path in tree.files if path.endswith(f"/{FACTS_FILE}"))}
    known: dict[tuple[str, ...], tuple[ImageFacts, str]] = {}
    for path in sorted(paths):
        if (file := tree.root / path).is_file():
            for image, facts in decode_loosely(read_bytes(file), dict[str, ImageFacts], file).items():
                known[pairing_key(path.removesuffix(FACTS_FILE) + image)] = facts, f'{file}, "{image}"'
    for entry in entries if known else ():
        if found := known.get(pairing_key(entry.path)):
            found[0].add_to(entry, found[1])
