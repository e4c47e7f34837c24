"""Telling from their paths which images are masks, and which image each mask belongs to."""

import re
from collections.abc import Collection
from functools import cached_property

from yaop.formats.labels.folder_layout import MASK_FOLDERS, is_container, pairing_key, split_of_folder, split_suffix
from yaop.formats.labels.tree import with_suffix
from yaop.formats.pictures import IMAGE_SUFFIXES

LABELME_MASK, LABELME_IMAGE, LABELME_NAMES = "label.png", "img.png", "label_names.txt"
LEGEND_FILE = "yaop-masks.json"
"""The file that names the values of the masks in a yaop export."""
_MASK_AFFIX = re.compile(r"[_.-](mask|label|gt|seg)$|^(mask|label|gt)[_-]", re.IGNORECASE)
_IMAGE_AFFIX = re.compile(r"[_.-](image|img|sat|rgb)$|^(image|img)[_-]")
_MASK_WORD = re.compile(r"([ _.-]?)(?<![a-z])(?:mask|label|gt|seg)(?![a-z])")
_MASK_FOLDER = re.compile(r"(?:.*[ _-])?(masks?|labels?)|segmentationclass(png)?")


def is_mask_folder(folder: str) -> bool:
    """Return whether a folder's name is one that tools give to a folder of masks."""
    return folder.lower() in MASK_FOLDERS or bool(_MASK_FOLDER.fullmatch(folder.lower()))


def labelme_folder(path: str, files: Collection[str]) -> str | None:
    """If LabelMe's `json_to_dataset` or `export_json` wrote this mask, return its folder with the final slash."""
    folder = path[: path.rfind("/") + 1]
    whole = path == folder + LABELME_MASK and folder + LABELME_IMAGE in files and folder + LABELME_NAMES in files
    return folder if whole else None


def _is_named_as_mask(path: str) -> bool:
    *folders, name = path.split("/")
    return any(map(is_mask_folder, folders)) or bool(_MASK_AFFIX.search(split_suffix(name)[0]))


def _key_without(path: str, affix: re.Pattern[str]) -> tuple[str, ...]:
    *folders, stem = pairing_key(path)
    return (*folders, affix.sub("", stem))


class MaskPartners:
    """Finds the image of a mask among some images, which may include the masks."""

    def __init__(self, images: Collection[str]) -> None:
        self._paths = images

    @cached_property
    def _by_key(self) -> dict[tuple[str, ...], str]:
        images = [path for path in self._paths if not _is_named_as_mask(path)]
        # `1.jpg` comes after `1_image.jpg`, and so is the one that a mask is paired with.
        return {_key_without(path, _IMAGE_AFFIX): path for path in images} | {pairing_key(one): one for one in images}

    def image_of(self, path: str) -> str | None:
        """Return the image of a mask. Return None if it has none, or if nothing in its path says that it is a mask."""
        *folders, stem = pairing_key(path)
        stems = [stem, _MASK_AFFIX.sub("", stem)] if _is_named_as_mask(path) else []
        if _MASK_WORD.search(stem):
            # QGIS Deepness writes `tile_mask_0_0` beside `tile_img_0_0`.
            stems += [_MASK_WORD.sub(word, stem) for word in (r"\1img", r"\1image", r"\1rgb", r"\1sat", "")]
        return next(filter(None, (self._by_key.get((*folders, one)) for one in stems)), None)

    def class_of(self, path: str) -> tuple[str, str] | None:
        """Return the class and the image of a mask in a folder for its class, such as ArcGIS's `labels/soil/1.tif`."""
        *folders, name = path.split("/")
        first = next((index for index, folder in enumerate(folders) if is_mask_folder(folder)), len(folders))
        for index in () if self.image_of(path) else range(first + 1, len(folders)):
            if is_container(folders[index]) or split_of_folder(folders[index]):
                continue
            if image := self.image_of("/".join([*folders[:index], *folders[index + 1 :], name])):
                return folders[index], image
        return None


def mask_paths(files: Collection[str]) -> list[str]:
    """Return the images whose folder or name shows that they are masks."""
    images = with_suffix(files, IMAGE_SUFFIXES)
    if exports := tuple(path.removesuffix(LEGEND_FILE) + "masks/" for path in files if path.endswith(LEGEND_FILE)):
        return [path for path in images if path.startswith(exports)]
    partners = MaskPartners(images)
    return [path for path in images if labelme_folder(path, files) is not None] or [
        path for path in images if _is_named_as_mask(path) or partners.image_of(path)
    ]


def likely_images(path: str, partners: MaskPartners) -> tuple[str, str]:
    """Return the two paths at which to look for a mask's image. `train_masks` pairs with `train_images`."""
    *folders, name = path.split("/")
    folder = "".join(f"{part}/" for part in folders if not part.lower().startswith("segmentationclass"))
    stem = split_suffix(name)[0]
    other = re.sub("(?i)^(mask|label|gt)(?=[_-])", "image", stem)
    # The first folder makes it a mask even if nothing else in its path does.
    return f"{folder}{other}.png", partners.image_of(f"masks/{folder}{name}") or folder + _MASK_AFFIX.sub("", stem)
