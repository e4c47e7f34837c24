"""The files of a source, listed once and only when they are needed."""

import os
import unicodedata
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from yaop.errors import InputError
from yaop.formats.labels.folder_layout import MASK_FOLDERS, split_of_folder
from yaop.formats.pictures import IMAGE_SUFFIXES
from yaop.progress import log

MAX_FILES = 5_000_000
"""A generous limit, which stops the listing if a whole drive is given as the source."""


def _warn_if_locked(error: OSError) -> None:
    # This is only a warning, since the top of a drive has folders that only the system may read.
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        log.warning(f"{error.filename} cannot be read, and its files are left out: {error.strerror}.")


def list_files(root: Path, within: Path | None = None) -> dict[str, str]:
    """Return each file's path on disk under its path from the root, sorted. Skip hidden files and yaop datasets."""
    files: dict[str, str] = {}
    for folder, folders, names in os.walk(within or root, onerror=_warn_if_locked, followlinks=True):
        here = Path(folder)
        loops = here.is_symlink() and any(here.samefile(parent) for parent in here.parents)
        if loops or "yaop.json" in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and name != "__MACOSX"]
        prefix = "" if here == root else here.relative_to(root).as_posix() + "/"
        for name in names:
            if name[0] != ".":
                files[unicodedata.normalize("NFC", prefix + name)] = folder + os.sep + name
        if len(files) > MAX_FILES:
            raise InputError(f"{root} contains more than {MAX_FILES:,} files, which is the limit. Give a subfolder.")
    for path, on_disk in files.items():
        if not path.isascii() and path != path.encode(errors="replace").decode():
            raise InputError(f"{on_disk!a}: the file's name is not valid Unicode. Rename it.")
    return dict(sorted(files.items()))


def with_suffix(files: Collection[str], suffixes: Collection[str]) -> list[str]:
    """Return the paths that end in one of these suffixes, in any letter case."""
    endings = tuple(suffixes)
    return [path for path in files if path.lower().endswith(endings)]


class SourceTree:
    """A label file or a folder, and the images that go with it."""

    def __init__(self, source: Path, images: Path | None = None, encoding: str | None = None) -> None:
        if images is not None and not images.is_dir():
            raise InputError(f"--images {images} is not a folder. Give the folder or the zip that contains the images.")
        self.configuration = source if source.suffix.lower() in (".yaml", ".yml") else None
        """A YOLO configuration file that was given as the source. Its whole folder is then read."""
        if source.is_file() and (self.configuration or source.suffix.lower() == ".data"):
            source = source.parent
        self.source = source
        self.images_given = images
        self.encoding = encoding
        """The legacy code page of the text files that are not Unicode."""
        root = source if source.is_dir() else source.parent
        # The images of `annotations/x.json`, `Annotations` or `labels/train` lie beside that folder.
        above = root.resolve().parent if split_of_folder(root.resolve().name) else root.resolve()
        is_whole = (above / "images").is_dir() and any((above / name).is_dir() for name in ("masks", "labels"))
        if above.name.lower() in MASK_FOLDERS and not is_whole:
            self.source, root = root.resolve() / ("" if source.is_dir() else source.name), above.parent
        self.root = root
        self.split = split_of_folder(root.resolve().name)
        """The split of the whole source, if its folder is named after one."""

    @cached_property
    def files(self) -> dict[str, str]:
        """Every file in the source, as `list_files` returns them."""
        if self.source.is_dir():
            return list_files(self.root, self.source)
        return {self.source.relative_to(self.root).as_posix(): str(self.source)}

    @cached_property
    def images(self) -> dict[str, str]:
        """Every image that the labels may belong to."""
        whole = self.images_given is None and self.source == self.root
        files = self.files if whole else list_files(self.images_given or self.root)
        return {path: files[path] for path in with_suffix(files, IMAGE_SUFFIXES)}
