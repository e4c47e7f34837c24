"""What the quality pass reports, and the ids under which decisions about it are kept."""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from yaop.errors import InputError
from yaop.records.rows import Label

Kind = Literal[
    "duplicate",
    "overlap",
    "degenerate_box",
    "out_of_frame",
    "doubled_box",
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
Corners = tuple[float, float, float, float]

_ID = re.compile(r"(?P<kind>[a-z_]+)-(?P<subject>[0-9a-f.-]+)(?P<check>[0-9a-f]{2})")


@dataclass(frozen=True)
class Suggestion:
    """A box that is not among the labels: a detector's, another person's, or a site's as its camera sees it."""

    image: str
    xyxy: Corners
    category: str


@dataclass(frozen=True)
class Finding:
    """One thing to look at."""

    id: str
    """The same in every run, for as long as the thing that was found stays as it is."""
    kind: Kind
    priority: float
    """From 0 to 1; findings are ranked by it."""
    images: tuple[str, ...]
    """Names."""
    message: str
    labels: tuple[int, ...] = ()
    """The ids of the labels in question."""
    suggestion: Suggestion | None = None
    remedy: Remedy | None = None
    """What mends it: adding the suggestion, putting it in place of the last label, or dismissing that label."""
    site: str | None = None
    regions: tuple[Corners, ...] = ()
    """For an overlap, the part of each image that the other shows."""
    verdict: Verdict | None = None
    """Accepted: it is a real fault, still to be mended. Dismissed: it is none."""
    reason: str | None = None


def corners(box: Label | ArrayLike) -> Corners:
    """A label's box or an array as plain numbers, to a hundredth of a pixel."""
    values = (box.x1, box.y1, box.x2, box.y2) if isinstance(box, Label) else box
    x1, y1, x2, y2 = np.asarray(values, np.float64).round(2).tolist()
    return x1, y1, x2, y2


def label_key(label: Label) -> tuple[object, ...]:
    """What a finding about a label depends on. Once the box is edited, it is another finding."""
    return label.id, label.category_id, corners(label)


def _digest(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


def _checked(kind: str, subject: str) -> str:
    # A decision is stored without running the checks again, so two last digits catch an id that was mistyped.
    return f"{kind}-{subject}{_digest(kind + subject, 2)}"


def finding_id(kind: Kind, *subject: object) -> str:
    """The id of a finding of this kind about these things."""
    return _checked(kind, _digest("\x1f".join(map(str, subject)), 10))


def place_id(kind: Kind, image: str, xyxy: Corners) -> str:
    """The id of a finding about a place in an image. It holds the box, so that a slightly different one is known."""
    return _checked(kind, ".".join([_digest(image, 8), *(str(max(round(value), 0)) for value in xyxy)]) + "-")


def place_of(finding: str) -> tuple[str, Corners] | None:
    """What tells the kind and image of a `place_id` from others, and its box. None for any other id."""
    head, *corners = finding.rpartition("-")[0].split(".")
    if len(corners) != 4:
        return None
    x1, y1, x2, y2 = map(float, corners)
    return head, (x1, y1, x2, y2)


def kind_of(finding: str) -> Kind:
    """The kind in a finding's id."""
    parts = _ID.fullmatch(finding)
    if parts is None or parts["kind"] not in KINDS or _checked(parts["kind"], parts["subject"]) != finding:
        raise InputError(f'"{finding}" is not the id of a finding. Copy the whole id from the list of `yaop qa`.')
    return cast("Kind", parts["kind"])
