"""Long JSON lists of boxes, read into arrays with no Python run per box."""

import json
import re
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np

from yaop.arrays import Floats
from yaop.errors import InputError
from yaop.formats.text import decode

T = TypeVar("T")

Bbox = tuple[float, float, float, float]

_CHUNK_BYTES = 1 << 17
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*(?=\{)")


def float_columns(rows: Sequence[msgspec.Struct], kind: type[msgspec.Struct]) -> dict[str, Floats]:
    """Views of the fields of structs that hold only floats and a `bbox`.

    In MessagePack every such struct has the same length, so one call packs them all and strides pick the numbers out.
    """
    packed = msgspec.msgpack.encode(rows)
    starts, size = {}, 1
    for name in kind.__struct_fields__:
        size += 1 + len(name) + (name == "bbox")
        starts[name] = size + 1
        size += 9 * (4 if name == "bbox" else 1)
    first = len(packed) - size * len(rows)
    return {
        name: np.ndarray(
            (len(rows), 4) if name == "bbox" else (len(rows),),
            ">f8",
            packed,
            first + start if rows else 0,
            (size, 9) if name == "bbox" else (size,),
        )
        for name, start in starts.items()
    }


def decode_float_list(data: bytes, kind: type[msgspec.Struct]) -> dict[str, Floats] | None:
    """`float_columns` of a JSON list, or None if it holds anything else.

    The list is parsed in pieces that stay in the cache. A cut anywhere but between two entries cannot parse.
    """
    decoder = msgspec.json.Decoder(list[kind])  # type: ignore[valid-type]
    view, start, pieces = memoryview(data), 0, []
    try:
        while True:
            cut = _BETWEEN_OBJECTS.search(data, start + _CHUNK_BYTES)
            piece = b"".join((b"[" if start else b"", view[start : cut and cut.start() + 1], b"]" if cut else b""))
            columns = float_columns(decoder.decode(piece), kind)
            pieces.append({name: column.astype(np.float64) for name, column in columns.items()})
            if cut is None:
                break
            start = cut.end()
    except (msgspec.DecodeError, RecursionError):
        return None
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in kind.__struct_fields__}


def are_whole(*columns: Floats) -> bool:
    """Whether ids that were read as floats are integers, and small enough to have lost nothing."""
    return all(np.abs(ids).max(initial=0) < 2**53 and (ids == np.rint(ids)).all() for ids in columns)


def decode_loosely(data: bytes, kind: type[T], place: object) -> T:
    """JSON as scripts write it, with NaN or with numbers in quotes. An error names the entry, counted from 1."""
    text = decode(data, place)
    try:
        try:
            return msgspec.json.decode(text, type=kind, strict=False)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            loose = json.loads(text)
            # Unlike msgspec, json lets half of a surrogate pair through, which no table could store.
            json.dumps(loose, ensure_ascii=False).encode()
            return msgspec.convert(loose, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        where = re.sub(r"\[(\d+)\]", _counted_from_one, path.rstrip("`")).replace(".", ", ")
        raise InputError(f"{place}{where}: {cause}.") from None
    except ValueError as error:
        raise InputError(f"{place} is not valid JSON: {error}.") from None
    except RecursionError:
        raise InputError(f"{place}: the JSON is nested too deeply.") from None


def _counted_from_one(index: re.Match[Any]) -> str:
    return f", entry {int(index[1]) + 1}"
