"""The findings that the QA pass reports, and the ids under which decisions about them are stored."""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from yaop.curation.label_boxes import Corners, corners_of
from yaop.errors import InputError
from yaop.records.rows import Label

Kind = Literal[
    "duplicate",
    "overlap",
    "degenerate_box",
    "out_of_frame",
    "doubled_box",
    "bad_outline",
    "blank",
    "blurred",
    "unreadable",
    "views_disagree",
    "unlabelled_site",
    "distant_visit",
    "centre_bias",
    "missing_label",
    "wrong_label",
    "loose_label",
    "disagreement",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
Verdict = Literal["accepted", "dismissed"]
Remedy = Literal["add", "replace", "dismiss"]


_ID = re.compile(r"(?P<kind>[a-z_]+)-(?P<subject>[0-9a-f.-]+)(?P<check>[0-9a-f]{2})")


@dataclass(frozen=True)
class Suggestion:
    """A suggested box: a detector's, another person's, or a site's outline as a camera sees it."""

    image: str
    xyxy: Corners
    category: str
    outline: str | None = None
    """The outline that goes with the box, as WKT in the same pixels."""
    outlined_by: str | None = None
    """The model that drew the outline, or "ellipse"."""
    estimate: bool = False
    """Whether nobody has accepted the outline, so that a fix only proposes it."""


@dataclass(frozen=True)
class Finding:
    """One possible fault, for a person to look at."""

    id: str
    """The id is the same in every run, until the images or labels in question change."""
    kind: Kind
    priority: float
    """Findings are ranked by this number from 0 to 1. It is not a probability."""
    images: tuple[str, ...]
    """The names of the images in question."""
    message: str
    labels: tuple[int, ...] = ()
    """The ids of the labels in question."""
    suggestion: Suggestion | None = None
    remedy: Remedy | None = None
    """What a fix does: add the suggestion, put it in place of the last label, or dismiss that label."""
    site: str | None = None
    regions: tuple[Corners, ...] = ()
    """For an overlap, the part of each image that the other shows."""
    verdict: Verdict | None = None
    """The verdict is "accepted" for a real fault that is still to be fixed, and "dismissed" for a false alarm."""
    reason: str | None = None


def corners(box: Label | ArrayLike) -> Corners:
    """Return the box of a label or an array as plain numbers, rounded to a hundredth of a pixel."""
    values = corners_of(box) if isinstance(box, Label) else box
    x1, y1, x2, y2 = np.asarray(values, np.float64).round(2).tolist()
    return x1, y1, x2, y2


def label_key(label: Label) -> tuple[object, ...]:
    """Return the parts of a label that enter a finding's id. So editing the box makes it a new finding."""
    return label.id, label.category_id, corners(label)


def _digest(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


def _with_check_digits(kind: str, subject: str) -> str:
    # A decision is stored without running the checks again, so two last digits catch an id that was mistyped.
    return f"{kind}-{subject}{_digest(kind + subject, 2)}"


def finding_id(kind: Kind, *subject: object) -> str:
    """Return the id of a finding of this kind about these things."""
    return _with_check_digits(kind, _digest("\x1f".join(map(str, subject)), 10))


def place_id(kind: Kind, image: str, xyxy: Corners) -> str:
    """Return the id of a finding about a place in an image. It contains the box, so nearby boxes can be matched."""
    return _with_check_digits(kind, ".".join([_digest(image, 8), *(str(max(round(value), 0)) for value in xyxy)]) + "-")


def place_of(finding: str) -> tuple[str, Corners] | None:
    """Split an id from `place_id` into its kind and image, and its box. Return None for any other id."""
    head, *corners = finding.rpartition("-")[0].split(".")
    if len(corners) != 4:
        return None
    x1, y1, x2, y2 = map(float, corners)
    return head, (x1, y1, x2, y2)


def kind_of(finding: str) -> Kind:
    """Return the kind in a finding's id, after checking that the id is valid."""
    parts = _ID.fullmatch(finding)
    if parts is None or parts["kind"] not in KINDS or _with_check_digits(parts["kind"], parts["subject"]) != finding:
        raise InputError(f'"{finding}" is not the id of a finding. Copy the whole id from the list of `yaop qa`.')
    return cast("Kind", parts["kind"])
