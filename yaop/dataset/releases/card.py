"""The dataset card of a release. It is made only from the published tables, so it cannot reveal what they omit."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from yaop.dataset.info import funnel_of
from yaop.dataset.releases.licences import is_licence
from yaop.dataset.releases.release import Release, Terms
from yaop.dataset.store import Dataset
from yaop.dataset.stored_outlines import outline_states
from yaop.dataset.truth_selection import RULE_SENTENCES
from yaop.formats.hub_layout.columns import has_outlines
from yaop.formats.hub_layout.shard_writing import SPLIT_NAMES, UNLABELLED, ShardImage, card_header
from yaop.pages.html import render_page
from yaop.records.truth import Truth

# The Hub rejects a card whose licence is not on its list, so any other licence is given as "other".
_HUB_LICENCES = re.compile(
    r"cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0|cc-by(-nc)?(-sa)?-3\.0|mit|apache-2\.0|odbl|odc-by|pddl"
)
_FUNNEL = ("interpreted", "visited", "confirmed", "rejected", "inaccessible", "unverified")
_SOURCES = {
    "imported": "imported with no camera",
    "rendered": "rendered from an orthophoto and terrain",
    "google-earth": "captured in Google Earth",
}
_ORIGINS = {
    "drawn": "drawn in the image",
    "projected": "projected from an outline on the ground",
    "imported": "imported",
    "model": "found by a model, then accepted or confirmed",
}


@dataclass(frozen=True)
class Contents:
    """The counts of what a release includes and leaves out."""

    images: int
    with_pixels: int
    pixels_withheld: dict[str, int]
    """The number of images whose pixels are left out, for each reason."""
    held: int
    left_out: int
    """Images that are not published in any form, because they show test ground."""
    cleaned: int
    """Images and field photos that were sent as lossless copies without their metadata."""
    photos: int
    site_attributes: list[str]
    """The inventory columns that are published with the sites."""
    free_reasons: list[str]
    """Reasons of visits that an older yaop stored as free text. They appear only in the table of visits."""


def _escaped(value: object) -> str:
    """Return a user's text on one line, with Markdown's special characters escaped. The template escapes HTML."""
    return re.sub(r"[\\`*_\[\]|#~$!]", r"\\\g<0>", " ".join(str(value).split()))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_escaped(cell) for cell in row] for row in rows)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _counts_in_words(counts: Counter[str], words: dict[str, str]) -> str:
    return "; ".join(f"{count:,} {words[key]}" for key, count in sorted(counts.items()))


def _hub_licence(licences: set[str | None]) -> str:
    names = {re.sub(r"\s+", "-", (licence or "unknown").strip().lower()) for licence in licences}
    only = names.pop() if len(names) == 1 else "other"
    return only if only == "unknown" or _HUB_LICENCES.fullmatch(only) else "other"


def card_text(
    public: Dataset, truth: Truth, release: Release, contents: Contents, configurations: list[Any], terms: Terms
) -> str:
    """Return the README of a release. `public` has the published tables, and `truth` is their ground truth."""
    funnel = funnel_of(public)
    split_of = {one.id: "test" if one.id in release.held_kinds else ShardImage.of(one).split for one in public.images}
    objects = truth.labels.where(~truth.labels.column("crowd"))
    ignored = truth.labels.where(truth.labels.column("crowd"))
    images = Counter(split_of.values())
    boxes = [
        Counter(map(split_of.get, rows.column("image_id").tolist())) for rows in (objects, ignored, truth.rejected)
    ]
    outlined = objects.where(~objects.has("outline", [None]))
    headings = ["Split", "Images", "Objects", "Ignored regions", "Hard negatives"]
    if has_outlines(truth):
        headings.insert(3, "With an outline")
        boxes.insert(1, Counter(map(split_of.get, outlined.column("image_id").tolist())))
    drawn_by = Counter(sorted(filter(None, outlined.column("outlined_by"))))
    splits = [
        [split, images[split], *("held" if split == release.held else counts[split] for counts in boxes)]
        for split in (*SPLIT_NAMES.values(), UNLABELLED)
        if images[split]
    ]
    per_class = Counter(objects.column("category_id").tolist())
    classes = [[index, one.id, one.name, per_class[one.id]] for index, one in enumerate(public.categories)]
    licences = Counter((one.licence if is_licence(one.licence) else terms.licence, one.credit) for one in public.images)
    synthetic = int(public.images.column("synthetic").sum())
    rejections = Counter(sorted(truth.reasons.values()))
    board = release.board
    header = card_header(
        truth,
        configurations,
        license=_hub_licence({licence for licence, _ in licences}),
        tags=["landslides", "remote-sensing", "yaop", *(["synthetic"] if synthetic else [])],
    )
    return header + render_page(
        "yaop.dataset.releases",
        "card.md",
        repo=terms.repo,
        title=_escaped(terms.repo.partition("/")[2]),
        release=release,
        contents=contents,
        synthetic=synthetic,
        posed=any(image.view for image in public.images),
        kinds=[configuration["config_name"] for configuration in configurations[1:]],
        splits=_table(headings, splits),
        has_outlines=has_outlines(truth),
        drawn_by=", ".join(f"{_escaped(name)} ({count:,})" for name, count in drawn_by.most_common()),
        proposed_outlines=int((outline_states(public.labels) == "proposed").sum()),
        classes=_table(["`category`", "`category_id`", "Class", "Objects"], classes),
        category_ids=[category.id for category in public.categories],
        sources=_counts_in_words(Counter(public.images.column("source")), _SOURCES),
        origins=_counts_in_words(Counter(objects.column("origin")), _ORIGINS),
        funnel=_table([step.title() for step in _FUNNEL], [attrgetter(*_FUNNEL)(funnel)]) if funnel.visited else None,
        reasons=", ".join(f"{_escaped(reason)} ({count})" for reason, count in rejections.most_common()),
        rule=RULE_SENTENCES[truth.rule],
        unmapped=int(truth.boxes.unmapped.sum()),
        licences=_table(
            ["Images", "Licence", "Credit"],
            [[count, name or "unknown", maker or "not stated"] for (name, maker), count in licences.most_common()],
        ),
        terrain_credits=sorted({_escaped(terrain.credit) for terrain in public.terrains if terrain.credit}),
        credit=terms.credit and _escaped(terms.credit),
        board=board and {"name": _escaped(board.name), "address": board.submit_to, "views": ",".join(board.views)},
    )
