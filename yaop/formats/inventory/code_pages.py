"""The text of shapefiles and zip entries that do not say which code page they are in.

The bytes alone cannot tell cp932 from GBK. Where the features lie can, since people map their own country.
"""

import codecs
from contextlib import suppress

import shapely

from yaop.errors import InputError
from yaop.formats.inventory.features import Layer
from yaop.geometry.gcj02 import in_china
from yaop.progress import log

# West, south, east, north. The first that holds the layer wins.
_REGIONS = (
    ((119.9, 21.8, 122.1, 25.4), "cp950"),
    ((125.5, 33.0, 129.6, 38.7), "cp949"),
    ((122.5, 24.0, 146.0, 45.6), "cp932"),
    ((-170.0, -56.0, -30.0, 72.0), "cp1252"),
    ((-25.0, 35.0, 15.0, 72.0), "cp1252"),
)


def _local_code_page(layer: Layer) -> str | None:
    lon, lat = shapely.get_coordinates(layer.features[0].geometry)[0]
    if in_china(lon, lat):
        return "gb18030"
    return next((page for (w, s, e, n), page in _REGIONS if w <= lon <= e and s <= lat <= n), None)


def _decode_all(texts: set[str], code_page: str) -> dict[str, str]:
    # A field is cut at a number of bytes, perhaps inside a character, which an unfinished decoder holds back.
    decoder = codecs.getincrementaldecoder(code_page)
    return {text: decoder().decode(text.encode("latin-1")) for text in texts}


def decode_attributes(layer: Layer, encoding: str | None) -> None:
    """Decode an undecoded layer's text as the user says, else as UTF-8, else in the local code page."""
    cells = (cell for feature in layer.features for pair in feature.attributes.items() for cell in pair)
    texts = {cell for cell in cells if isinstance(cell, str) and not cell.isascii()}
    for code_page in filter(None, [encoding] if encoding else ["utf-8", _local_code_page(layer)]):
        with suppress(UnicodeDecodeError):
            decoded = _decode_all(texts, code_page)
            # Western text that ends in an accent would pass for UTF-8 that was cut short.
            if code_page != "utf-8" or not texts or not "".join(decoded.values()).isascii():
                break
    else:
        cause = f"is not {encoding}" if encoding else "is not UTF-8, and there is no .cpg file to name its code page"
        raise InputError(f"{layer.place}: the text {cause}. Name it with --encoding, such as cp1251, gbk or cp932.")
    if not encoding and code_page != "utf-8":
        log.warning(
            f"{layer.place} names no code page, so it is read as {code_page}, the usual one where it lies. "
            f'If "{max(sorted(decoded.values()), key=len)[:20]}" is garbled, give --encoding.'
        )
    for feature in layer.features:
        feature.attributes = {
            decoded.get(key, key): decoded.get(value, value) if isinstance(value, str) else value
            for key, value in feature.attributes.items()
        }


def entry_name(name: str, layer: Layer, encoding: str | None) -> str:
    """A zip entry's name as it was meant, given that an unmarked one was unpacked as cp437."""
    for code_page in filter(None, [encoding, "utf-8", _local_code_page(layer)]):
        with suppress(UnicodeError):
            return name if code_page == "cp1252" else name.encode("cp437").decode(code_page)
    return name
