"""Make and read a board: a folder that pins one split of one dataset version, and holds the submissions for it."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from yaop import atomic
from yaop.dataset.manifest import Digest
from yaop.dataset.releases.fields import Address, Line, validated
from yaop.dataset.releases.release import file_digest, release_of
from yaop.dataset.store import DatasetRef
from yaop.errors import InputError
from yaop.evaluation.caveats import caveats
from yaop.evaluation.outline_checks import labels_without_outline
from yaop.evaluation.resampling_units import resampling_units
from yaop.formats.text import read_json
from yaop.hub.references import HubRef, is_hub_ref, parse_ref
from yaop.leaderboard.board_labels import BoardLabels
from yaop.leaderboard.board_truth import BoardTruth, Pin, board_truth_of, open_dataset_or_release, pin_of
from yaop.leaderboard.held_id_cache import remember_ids
from yaop.leaderboard.untrusted_files import IGNORED_FILES, read_card, require_plain_name, unchanged_file, write_card
from yaop.records.outline_column import Shapes
from yaop.records.rows import TruthRule

BOARD_NAME = "board.json"
SUBMISSIONS = "submissions"

_MAX_LABELS_BYTES = 100 << 20
"""The largest file of labels that is read, since a board may come from a stranger. It is generous."""

LabelsName = Literal["labels.json", "validation.json", "images.json"]
Paragraph = Annotated[str, Meta(max_length=4000)]


class Board(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The content of `board.json`."""

    format: Literal[1, 2] = 2
    """Format 2 added the truth rule, held ids, unmapped ground and outlines."""
    title: Line
    description: Paragraph | None = None
    pin: Pin
    release: Line | None = None
    """The Hub release with the images."""
    obtain: Paragraph | None = None
    """The steps for getting the data, if no release has it."""
    submit_to: Address | None = None
    reference: Line = "HDL-WBF"
    """The name of the model that gains are measured from."""
    synthetic: bool = False
    rule: TruthRule | None = None
    caveats: tuple[Line, ...] = ()
    files: dict[LabelsName, Digest] = {}

    @property
    def held(self) -> bool:
        """Whether the board holds its labels back, and so has only a list of images."""
        return "labels.json" not in self.files

    @property
    def truth_rule(self) -> TruthRule | None:
        """The truth rule that made the labels.

        Format 1 does not record it. Its rule was verified-only unless the dataset had no visits, which a caveat states.
        """
        if self.format > 1 or not self.caveats:
            return self.rule
        return "unless-rejected" if "The labels are not field-verified." in self.caveats else "verified-only"


@dataclass(frozen=True)
class NewBoard:
    """What `new_board` wrote."""

    folder: Path
    version: str
    split: str
    views: list[str]
    images: int
    held: bool
    rule: TruthRule | None
    shapes: Shapes
    without_outline: int
    """How many true boxes a board of outlines ignores, because they have no accepted outline."""


def new_board(
    dataset: DatasetRef,
    output: str | os.PathLike[str],
    *,
    split: str = "test",
    views: str | Collection[str] | None = None,
    shapes: Shapes = "boxes",
    labels: Literal["held", "published"] = "held",
    title: str | None = None,
    description: str | None = None,
    release: str | None = None,
    obtain: str | None = None,
    submit_to: str | None = None,
    reference: str = "HDL-WBF",
) -> NewBoard:
    """Start a board on a committed version or a Hub release. It ranks by the `shapes` of predictions.

    Its labels are held unless they are asked for, since a label that was once in a repository stays in its history.
    """
    folder, source = Path(output), open_dataset_or_release(dataset)
    require_plain_name(folder)
    if not source.committed:
        raise InputError(f"{source} has uncommitted changes, and a board pins a version. Run `yaop dataset commit`.")
    if labels not in ("held", "published"):
        raise InputError(f'--labels must be "held" or "published", but "{labels}" was given.')
    name, pulled = str(source), release_of(source)
    pinned = board_truth_of(source, pin_of(source, split, views, shapes), name)
    if labels == "published" and pinned.truth is None:
        raise InputError(f"{name} holds its {split} labels back. Make the board from the complete dataset.")
    if release is None and pulled and is_hub_ref(dataset):
        release = str(HubRef(parse_ref(dataset).repo, pulled.tag))
    truth = pinned.truth
    board = validated(
        Board,
        title=title or folder.resolve().name,
        description=description,
        pin=pinned.pin,
        release=release and str(parse_ref(release)),
        obtain=obtain,
        submit_to=submit_to or (pulled.board.submit_to if pulled and pulled.board else None),
        reference=reference,
        synthetic=bool(source.images.column("synthetic").any()),
        rule=pinned.rule,
        caveats=caveats(truth, resampling_units(truth), shapes) if truth else (),
    )
    parts: dict[LabelsName, BoardLabels | None] = {
        "images.json": pinned.labels.without_labels(pinned.held_ids if truth else None)
    }
    if labels == "published":
        scored = {image.id: pinned.held_ids[image.id] for image in pinned.labels.images if pinned.held_ids}
        published = replace(pinned.labels, held_ids=scored)
        parts = {"labels.json": published, "validation.json": pinned.validation_labels}
    with atomic.new_folder(folder) as partial:
        files = {}
        for file, content in parts.items():
            if content is not None:
                # The file is a single line, so git's conversion of line endings cannot change its digest.
                atomic.write_bytes(partial / file, msgspec.json.encode(content))
                files[file] = file_digest(partial / file)
        write_card(partial / BOARD_NAME, replace(board, files=files))
    if labels == "held":
        remember_ids(pinned)
    pin, images = pinned.pin, len(pinned.labels.images)
    bare = labels_without_outline(truth) if truth and shapes == "outlines" else 0
    held = labels != "published"
    return NewBoard(folder, pin.version, pin.split, list(pin.views), images, held, pinned.rule, shapes, bare)


def is_board(folder: object) -> bool:
    """Return whether this is a board's folder."""
    return isinstance(folder, str | os.PathLike) and Path(folder, BOARD_NAME).exists()


def submission_folders(board: Path) -> list[Path]:
    """Return everything in a board's folder of submissions, by name."""
    return [path for path in sorted(board.glob(f"{SUBMISSIONS}/*")) if path.name not in IGNORED_FILES]


def read_board(folder: Path) -> tuple[Board, BoardTruth]:
    """Return a board, and what its own files give to score submissions against."""
    board = read_card(folder / BOARD_NAME, Board)
    parts = {
        name: read_json(unchanged_file(folder / name, digest, _MAX_LABELS_BYTES), BoardLabels)
        for name, digest in board.files.items()
    }
    for name, part in parts.items():
        part.require_consistent(folder / name)
    labels = parts.get("images.json" if board.held else "labels.json")
    if labels is None or board.held != (labels.annotations is None):
        raise InputError(f"{folder / BOARD_NAME} names neither labels nor a list of images. Make the board again.")
    title, validation = f"the board {folder.resolve().name}", parts.get("validation.json")
    truth, val = labels.truth(title, board.pin.split), validation.truth(title, "val") if validation else None
    stored = replace(labels, held_ids={})
    return board, BoardTruth(title, board.pin, stored, truth, validation, val, board.truth_rule, labels.held_ids)
