"""Image files: their upright size, their pixels, and new ones."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from yaop.arrays import Pixels
from yaop.errors import InputError

MAX_PIXELS = 170_000_000
JPEG_QUALITY = 95
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"})

_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png", "TIFF": ".tif", "BMP": ".bmp", "WEBP": ".webp"}

# Pillow warns from half of its limit, and ours is checked below.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Picture:
    """What an image file's header says."""

    width_px: int
    height_px: int
    """Upright, after any EXIF rotation."""
    suffix: str
    """Of its true format, whatever its name says."""
    orientation: int
    """EXIF's; 1 is upright as stored."""


@contextmanager
def open_picture(source: bytes | Path, place: object) -> Iterator[Image.Image]:
    """An image with only its header read. Damage met inside the block is reported as bad input."""
    too_large = f"{place} has more than {MAX_PIXELS / 1e6:.0f} megapixels, which is the limit for an image."
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        try:
            with Image.open(file, formats=["JPEG", "PNG", "TIFF", "BMP", "WEBP"]) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise InputError(too_large)
                yield image
        except Image.DecompressionBombError:
            raise InputError(too_large) from None
        except UnidentifiedImageError:
            file.seek(0)
            if file.read(2) in (b"II", b"MM"):
                raise InputError(
                    f"{place} is a TIFF that is damaged, or whose bands are not those of an RGB picture. "
                    "Make one with, for example, `gdal_translate -of PNG -ot Byte -scale -b 1 -b 2 -b 3`."
                ) from None
            raise InputError(f"{place} is not a JPEG, PNG, TIFF, BMP or WebP image.") from None
        except (OSError, SyntaxError, EOFError) as error:
            raise InputError(f"{place} is a damaged image: {error}.") from None


def probe(data: bytes, place: object) -> Picture:
    """An image's size and format, without decoding it. A JPEG or PNG that was cut short is refused."""
    with open_picture(data, place) as image:
        suffix = _SUFFIXES[str(image.format)]
        # A PNG's getexif decodes the pixels, in case the EXIF follows them.
        has_exif = suffix != ".png" or b"eXIf" in data
        # Pillow gives a TIFF's size upright already.
        (width, height), turned = image.size, suffix != ".tif"
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1) if has_exif else 1
    if (suffix == ".jpg" and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda") and not _decodes(data)) or (
        suffix == ".png" and data.rfind(b"IEND") < 0
    ):
        raise InputError(f"{place} is a damaged image: the file is cut short.")
    if turned and orientation in (5, 6, 7, 8):
        width, height = height, width
    return Picture(width, height, suffix, orientation if orientation in range(1, 9) else 1)


def _decodes(data: bytes) -> bool:
    # Phones append video to a whole JPEG, and its bytes may look like a scan with no end.
    try:
        read_pixels(data)
    except InputError:
        return False
    return True


def read_pixels(source: bytes | Path, place: object = None) -> Pixels:
    """The upright RGB pixels of a file or its bytes. Deeper images are stretched over 8 bits."""
    with open_picture(source, place or (source if isinstance(source, Path) else "the file")) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode[0] in "IF":
            deep = np.nan_to_num(np.asarray(image, np.float32))
            grey = (deep - deep.min()) * (255 / max(float(np.ptp(deep)), 1e-12))
            return np.repeat(grey.round().astype(np.uint8)[..., None], 3, axis=2)
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def encode(pixels: Pixels, suffix: str = ".jpg", quality: int = JPEG_QUALITY) -> bytes:
    """RGB or RGBA pixels as a `.jpg` or `.png` file with no transparency."""
    # OpenCV, unlike Pillow, lets other threads run while it encodes.
    import cv2

    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGR if pixels.shape[2] == 4 else cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, bgr, [] if suffix == ".png" else [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
