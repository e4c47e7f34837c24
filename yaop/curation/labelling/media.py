"""The file that the App shows for each image."""

from pathlib import Path

from yaop import atomic
from yaop.dataset.store import Dataset
from yaop.errors import InputError
from yaop.formats.pictures import encode, read_pixels
from yaop.progress import log, track

# Browsers show no TIFF, and do not agree on a WebP's EXIF rotation.
_SHOWN_AS_STORED = (".jpg", ".png", ".bmp")


def media_files(dataset: Dataset, previews: Path) -> dict[int, str]:
    """By image id, for the images whose pixels are present. Upright PNG copies are made in `previews` if need be."""
    files, lacking = {}, {}
    for image in dataset.images:
        if (path := dataset.pixels_path(image)) is None:
            continue
        if path.suffix not in _SHOWN_AS_STORED:
            original, path = path, previews / f"{path.stem}.png"
            if not path.exists():
                lacking[path] = original, image.name
        files[image.id] = str(path)
    for path, (original, name) in track(lacking.items(), "Making previews") if lacking else ():
        try:
            atomic.write_bytes(path, encode(read_pixels(original, f"{dataset}, image {name}"), ".png"))
        except InputError as error:
            log.warning(f"{error} The App shows no picture for it.")
    return files
