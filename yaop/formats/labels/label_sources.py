"""Opening a file, a folder or a zip of labels, and reading its labels and images."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np

from yaop.errors import InputError
from yaop.formats.labels.class_lists import Classes, class_names
from yaop.formats.labels.coco import read_coco
from yaop.formats.labels.cvat import read_cvat
from yaop.formats.labels.file_batches import for_each_file
from yaop.formats.labels.folder_layout import is_container, split_of_file, split_of_folder
from yaop.formats.labels.format_detection import SourceFormat
from yaop.formats.labels.image_facts import read_image_facts
from yaop.formats.labels.labelme import read_labelme
from yaop.formats.labels.labelset import ConversionNotes, LabelCollector, LabelSet, SourceImage
from yaop.formats.labels.masks import read_masks
from yaop.formats.labels.outline_tidying import tidy_outlines
from yaop.formats.labels.rescaling import Coordinates, fit_to_images
from yaop.formats.labels.shard_reading import read_hub_layout
from yaop.formats.labels.tree import SourceTree, with_suffix
from yaop.formats.labels.voc import read_voc
from yaop.formats.labels.yolo import read_yolo
from yaop.formats.pictures import probe
from yaop.formats.text import LegacyTextError, require_encoding

_ENCODING_ADVICE = (
    "\nOr import the source into a dataset with --encoding, which names its code page: gbk for simplified Chinese, "
    "big5 for traditional Chinese, cp932 for Japanese or cp1252 for Western Europe."
)


def _unwrapped(folder: Path) -> Path:
    """Skip the folders that hold nothing but one other folder, such as the top folder of an archive."""
    while folder.is_dir():
        inside = list(islice((path for path in folder.iterdir() if not path.name.startswith(".")), 2))
        if (
            len(inside) != 1
            or not inside[0].is_dir()
            or is_container(inside[0].name)
            or split_of_folder(inside[0].name)
        ):
            break
        folder = inside[0]
    return folder


def _unpack(path: Path, encoding: str | None, stack: ExitStack) -> Path:
    from yaop.formats.archive import unpacked

    # Most programs write file names as UTF-8, although many do not set the flag that says so.
    for name in filter(None, ("utf-8", encoding)):
        with suppress(UnicodeDecodeError):
            return stack.enter_context(unpacked(path, name))
    raise LegacyTextError(f"{path} has file names that are not {encoding or 'UTF-8'}. Unpack it, and give the folder.")


@contextmanager
def open_label_source(
    source: Path, images: Path | None, notes: ConversionNotes, encoding: str | None = None
) -> Iterator[SourceTree]:
    """Yield the source's files. Messages about a file in an archive name the archive, and not its temporary copy."""
    if not source.exists():
        raise InputError(f"{source}: there is no such file or folder. Check the path.")
    require_encoding(encoding)
    with ExitStack() as stack:
        archives = [path for path in (source, images) if path and path.suffix.lower() == ".zip" and path.is_file()]
        try:
            copies = {path: _unpack(path, encoding, stack) for path in archives}
            notes.aliases = {str(copy): str(path) for path, copy in copies.items()}
            images = images and _unwrapped(copies.get(images, images))
            tree = SourceTree(_unwrapped(copies.get(source, source)), images, encoding)
            tree.split = tree.split or (split_of_file(source.stem) if source in copies else None)
            yield tree
        except InputError as error:
            advice = _ENCODING_ADVICE if isinstance(error, LegacyTextError) else ""
            raise InputError(notes.with_archive_names(str(error)) + advice) from None


def _plain_images(tree: SourceTree, paths: list[str], notes: ConversionNotes) -> LabelSet:
    for path in with_suffix(tree.files, (".xml", ".json", ".txt", ".csv", ".xlsx")):
        if not path.lower().endswith(".aux.xml"):
            notes.add("Files that may be labels, and were not read", tree.files[path])
    entries = [SourceImage(file, path, reviewed=False) for path, file in tree.images.items()]
    return LabelCollector(notes, entries=entries).finish()


_READERS: dict[SourceFormat, Callable[[SourceTree, list[str], ConversionNotes], LabelSet]] = {
    "voc": read_voc,
    "cvat": read_cvat,
    "labelme": read_labelme,
    "images": _plain_images,
}


def read_labels(
    tree: SourceTree,
    kind: SourceFormat,
    paths: list[str],
    notes: ConversionNotes,
    classes: Classes | None = None,
    *,
    outlines: bool = True,
) -> LabelSet:
    """Read a source's label files, and the licences and unmapped ground that a yaop export keeps beside them.

    Without `outlines`, segmentations are not parsed and masks are not traced, which is faster.
    """
    if classes is not None and kind not in ("yolo", "masks"):
        raise InputError(f"--classes is only for YOLO files and masks, but {tree.source} is {kind}. Leave it out.")
    names = None if classes is None else class_names(classes, tree.encoding)
    if kind == "yolo":
        found = read_yolo(tree, paths, notes, names)
    elif kind == "masks":
        found = read_masks(tree, paths, notes, names, outlines=outlines)
    elif kind in ("coco", "hf"):
        found = (read_coco if kind == "coco" else read_hub_layout)(tree, paths, notes, outlines=outlines)
    else:
        found = _READERS[kind](tree, paths, notes)
    read_image_facts(tree, found.entries)
    if not found.classes and any(entry.unmapped is not None for entry in found.entries):
        # An unmapped region is stored as a label, and every label needs a class.
        found.classes = {"landslide": None}
    return found


def read_images(
    found: LabelSet,
    coordinates: Coordinates | None,
    notes: ConversionNotes,
    store: Callable[[SourceImage, bytes], str | None] | None = None,
) -> None:
    """Check every image that `pair_images` found, and bring the boxes into its upright pixels.

    `store` keeps an image's bytes and returns the name of its blob. It is called from many threads. If it is given, the
    outlines are made fit to be stored too.
    """

    def read(entry: SourceImage) -> None:
        if (data := entry.read()) is not None:
            entry.picture = probe(data, entry.image_place)
            entry.blob = store(entry, data) if store else None

    for_each_file(read, found.entries, "Reading images")
    fit_to_images(found, coordinates, notes)
    if found.relative:
        found.keep_entries(np.array([entry.picture is not None for entry in found.entries], bool))
    if store:
        tidy_outlines(found, notes)
