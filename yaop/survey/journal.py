"""The journal stores each finished block in the survey's folder, so that a stopped survey can resume."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np

from yaop import atomic
from yaop.errors import InputError
from yaop.formats.text import read_json
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Outlines
from yaop.survey.blocks import BlockResult
from yaop.survey.box_casts import CAST
from yaop.survey.input_digests import IN_MEMORY

FORMAT = 2
"""The journal's version. Raise it when `_StoredBlock`, `_STORED_BOX` or `CAST` changes, and keep reading old ones."""
_STORED_BOX = np.dtype([("view", "<i8"), ("xyxy", "<f8", 4), ("score", "<f8"), ("category", "<i8"), ("cast", CAST)])
"""The bytes of one box and its cast in a block's file."""
_LATER_INPUTS = ("files that the model loads", "map tiles")
"""The first release did not record these inputs. In its journals, they are taken to be unchanged."""


class _Header(msgspec.Struct):
    format: int = 1
    """The first release did not record its format."""


class _StoredBlock(msgspec.Struct):
    """A `BlockResult` with its arrays as bytes. `sightings` is an array of `_STORED_BOX`."""

    drawn: list[int]
    bounds: bytes
    sightings: bytes
    ground: bytes
    backdrop: bytes | None
    outlines: list[bytes | None] | None = None
    """The WKB of each box's outline on the ground. Format 1 has none."""


def _encode(result: BlockResult) -> bytes:
    boxes = result.boxes
    rows = np.rec.fromarrays([boxes.image_id, boxes.xyxy, boxes.score, boxes.category_id, result.casts], _STORED_BOX)
    outlines = None if boxes.outline is None else boxes.outline.stored.tolist()
    return msgspec.msgpack.encode(
        _StoredBlock(result.drawn, result.bounds.tobytes(), rows.tobytes(), result.ground, result.backdrop, outlines)
    )


def _decode(data: bytes) -> BlockResult:
    stored = msgspec.msgpack.decode(data, type=_StoredBlock)
    rows, bounds = np.frombuffer(stored.sightings, _STORED_BOX), np.frombuffer(stored.bounds).reshape(-1, 4)
    outline = None if stored.outlines is None else Outlines.of_stored(stored.outlines)
    boxes = Boxes.of(
        rows["xyxy"], image_id=rows["view"], category_id=rows["category"], score=rows["score"], outline=outline
    )
    return BlockResult(stored.drawn, bounds, boxes, rows["cast"], stored.ground, stored.backdrop)


class Journal:
    """The finished blocks. `results` holds them by name."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.results = folder, dict[str, BlockResult]()
        for path in folder.glob("[!.]*.msgpack"):
            # A file that a power cut left incomplete is skipped, so its block is done again.
            with suppress(msgspec.DecodeError):
                self.results[path.stem] = _decode(path.read_bytes())

    def add(self, block_name: str, result: BlockResult) -> None:
        atomic.write_bytes(self._folder / f"{block_name}.msgpack", _encode(result))
        self.results[block_name] = result


@contextmanager
def open_journal(
    output: Path, inputs: dict[str, str], same_imagery: Callable[[dict[str, BlockResult]], bool], *, restart: bool
) -> Iterator[Journal]:
    """Lock a survey's folder, and yield its journal. Stop if the stored blocks were made from other inputs."""
    folder, header = output / "blocks", output / "blocks" / "inputs.json"
    with atomic.claim_folder(output, "a survey", header.exists()):
        if restart:
            for path in folder.glob("*.msgpack"):
                path.unlink()
        elif header.exists() and (found := read_json(header, _Header).format) > FORMAT:
            raise InputError(
                f"{output} was written by a newer yaop (format {found}, and this yaop reads up to {FORMAT}). "
                "Upgrade yaop to resume it, or name a new folder."
            )
        journal = Journal(folder)
        if journal.results:
            before = {name: inputs[name] for name in _LATER_INPUTS} | read_json(header, dict[str, object])
            changed = [name for name, value in inputs.items() if before.get(name) != value]
            if changed or not same_imagery(journal.results):
                why = " (a Python object always counts as a new model)" if inputs["model"].startswith(IN_MEMORY) else ""
                raise InputError(
                    f"{output} contains a survey of other inputs. "
                    f"These differ: {', '.join(changed) or 'imagery'}{why}. "
                    "Name a new folder, or discard that survey with --restart."
                )
        else:
            atomic.write_bytes(header, msgspec.json.encode({"format": FORMAT, **inputs}), durable=True)
        yield journal
