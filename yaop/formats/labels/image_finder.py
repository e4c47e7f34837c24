"""Finding the image file that belongs to each label file or entry."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from yaop.errors import InputError
from yaop.formats.labels.folder_layout import pairing_key, split_of_path
from yaop.formats.labels.labelset import ConversionNotes, LabelSet, SourceImage
from yaop.formats.labels.mask_layouts import MaskPartners, is_mask_folder
from yaop.formats.labels.mask_values import is_blank
from yaop.formats.labels.tree import SourceTree

Key = tuple[str, ...]


class ImageFinder:
    """Finds an image by its whole path, or else by the longest ending of its path that the labels share."""

    def __init__(self, tree: SourceTree) -> None:
        self.tree = tree

    @cached_property
    def _keys(self) -> dict[str, Key]:
        return {path: pairing_key(path) for path in self.tree.images}

    @cached_property
    def _by_key(self) -> dict[Key, list[str]]:
        paths: dict[Key, list[str]] = {}
        for path, key in self._keys.items():
            paths.setdefault(key, []).append(path)
        return paths

    @cached_property
    def _by_ending(self) -> dict[Key, list[str]]:
        endings: dict[Key, list[str]] = {}
        for path, key in self._keys.items():
            for start in range(len(key)):
                endings.setdefault(key[start:], []).append(path)
        return endings

    @cached_property
    def _folders(self) -> set[Key]:
        return {key[:-1] for key in self._keys.values()} - {()}

    def _candidates(self, wanted: str) -> Iterator[list[str]]:
        key = pairing_key(wanted)
        yield self._by_key.get(key, [])
        # If the image's own folder exists, a file of the same name in another folder is a different image.
        own_folder = key[:-1] in self._folders
        yield next(filter(None, (self._by_ending.get(key[n:]) for n in range(0 if own_folder else len(key)))), [])

    def _is_no_mask(self, path: str, entry: SourceImage) -> bool:
        """Return False for a file in a folder of masks, unless the entry asks for that very folder."""
        named = (entry.name or "").split("/")
        in_masks = any(is_mask_folder(folder) and folder not in named for folder in path.split("/")[:-1])
        return not in_masks or self.tree.images[path] == entry.place

    def find(self, entry: SourceImage) -> tuple[int, str] | None:
        """Return the rank of the match, where 0 is the best, and the image's path. Return None if there is no image."""
        if entry.file and entry.file == self.tree.images.get(entry.path):
            return 0, entry.path
        if len(exact := self._by_key.get(pairing_key(entry.path), [])) == 1:
            return 0, exact[0]
        wanted = filter(None, (entry.path, entry.other_path))
        for rank, paths in enumerate(paths for path in wanted for paths in self._candidates(path)):
            if len(paths) == 1:
                return rank, paths[0]
            if paths:
                (best, first), (next_best, second), *_ = sorted(
                    (((self._is_no_mask(p, entry), _path_similarity(p, entry)), p) for p in paths), reverse=True
                )
                if best == next_best:
                    raise InputError(
                        f'{entry.place}: "{entry.path}" could be {self.tree.images[second]} or '
                        f"{self.tree.images[first]}. Give the right folder with --images, or remove one."
                    )
                return rank, first
        return None


def _path_similarity(path: str, entry: SourceImage) -> tuple[int, bool]:
    ends = zip(reversed(path.split("/")), reversed(entry.path.split("/")), strict=False)
    shared = next((count for count, (mine, theirs) in enumerate(ends) if mine != theirs), len(path))
    return shared, path.rpartition("/")[0] == entry.path.rpartition("/")[0]


def _best_entries(path: str, competing: list[SourceImage], tree: SourceTree) -> list[SourceImage]:
    """Choose among entries of one label file that match one image, such as `1.jpg` and `1.png`, or `a/1` and `b/1`."""
    best = max(_path_similarity(path, entry) for entry in competing)
    first, *others = owners = [entry for entry in competing if _path_similarity(path, entry) == best]
    for other in others:
        if other.path != first.path:
            raise InputError(
                f'{first.place}: {tree.images[path]} could be "{first.path}" or "{other.path}". '
                "Put the images in the folders that the labels name."
            )
    return owners


def _without_masks(unused: list[str], found: LabelSet, tree: SourceTree, notes: ConversionNotes) -> list[str]:
    """Return the unused images that are not masks, and whose masks are not blank.

    geoai writes a mask for every tile, and boxes only for tiles that have objects. A blank mask marks an empty tile.
    """
    partners, left = MaskPartners(tree.images), dict.fromkeys(unused)
    for path in unused:
        if image := partners.image_of(path):
            notes.add("Masks beside other labels, which were not read (see --format masks)", tree.images[path])
            left.pop(path, None)
            if image in left and is_blank(tree.images[path]):
                notes.add("Images with only a blank mask, taken to be empty", tree.images[image])
                found.entries.append(SourceImage(tree.images[path], image, file=tree.images[image]))
                del left[image]
    return list(left)


def pair_images(found: LabelSet, tree: SourceTree, notes: ConversionNotes) -> None:
    """Give each entry its image file. Where several entries match one file, it goes to those that match best."""
    finder = ImageFinder(tree)
    matches = [finder.find(entry) for entry in found.entries]
    best: dict[str, int] = {}
    for rank, path in sorted(filter(None, matches)):
        best.setdefault(path, rank)
    claims: dict[tuple[str, str], list[SourceImage]] = {}
    for entry, match in zip(found.entries, matches, strict=True):
        if match and best[match[1]] == match[0]:
            claims.setdefault((match[1], entry.place), []).append(entry)
    for (path, _), competing in claims.items():
        for entry in competing if len(competing) == 1 else _best_entries(path, competing, tree):
            entry.split = entry.split or (None if entry.name else split_of_path(entry.path))
            entry.path, entry.file = path, tree.images[path]
    _join_repeats(found, notes)
    folders = {path.rpartition("/")[0] for path in best}
    splits = {entry.split or split_of_path(entry.path) for entry in found.entries}
    unused = [path for path in tree.images if path not in best]
    # A source that is only a part of its folder says nothing about the other images there.
    for path in _without_masks(unused, found, tree, notes) if tree.source == tree.root else unused:
        file = tree.images[path]
        # A test split often comes with no labels at all.
        unlabelled_split = tree.source == tree.root and split_of_path(path) not in splits | {None}
        if not found.listed and (path.rpartition("/")[0] in folders or unlabelled_split):
            notes.add("Images with no labels, added as not yet labelled", file)
            found.entries.append(SourceImage(file, path, reviewed=False, file=file))
        elif tree.source == tree.root or path.rpartition("/")[0] in folders:
            notes.add("Images that the labels do not mention, left out", file)


def _join_repeats(found: LabelSet, notes: ConversionNotes) -> None:
    """Keep one entry for an image that several files label in the same way, as `train` and `trainval` do."""
    first: dict[str, int] = {}
    repeats = {
        index: kept
        for index, entry in enumerate(found.entries)
        if entry.file and found.entries[kept := first.setdefault(entry.file, index)].place != entry.place
    }
    if not repeats:
        return
    boxes: dict[int, list[list[float]]] = {}
    rows = np.column_stack([found.boxes.category_id, found.boxes.xyxy]).tolist()
    for index, row in zip(found.boxes.image_id.tolist(), rows, strict=True):
        boxes.setdefault(index, []).append(row)
    for index, kept in repeats.items():
        one, other = found.entries[kept], found.entries[index]
        if sorted(boxes.get(index, [])) != sorted(boxes.get(kept, [])):
            raise InputError(f"{one.place} and {other.place} label {one.file} differently. Import one at a time.")
        if one.split and other.split and one.split != other.split:
            notes.add("Images in two splits, kept in the first of train, val and test", one.file)
        one.split = next((split for split in ("train", "val", "test") if split in (one.split, other.split)), None)
    found.keep_entries(np.array([index not in repeats for index in range(len(found.entries))]))
