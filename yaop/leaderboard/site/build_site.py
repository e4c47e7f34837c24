"""The `leaderboard build` command, which writes a static site that needs no server and no network."""

import os
import shlex
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import yaml
from markupsafe import Markup
from msgspec import Struct

from yaop import atomic
from yaop.dataset.releases.fields import Address, validated
from yaop.dataset.truth_selection import RULE_SENTENCES
from yaop.errors import CheckError
from yaop.evaluation.judgement import Judgement
from yaop.evaluation.score_report import precision_against_recall
from yaop.evaluation.score_results import OUTLINE_TITLES, TITLES
from yaop.formats.sheets import write_csv
from yaop.leaderboard.site.reported import read_reported
from yaop.leaderboard.site.site_folder import site_folder
from yaop.leaderboard.site.speed_chart import speed_chart
from yaop.leaderboard.site.standings import Standing, standings
from yaop.leaderboard.submission_scores import Figures
from yaop.leaderboard.untrusted_files import write_card
from yaop.leaderboard.verifying import JudgedBoard, Truths, judge
from yaop.metrics.precision_recall import curve
from yaop.metrics.verdicts import IOUS
from yaop.pages.html import render_page
from yaop.progress import log

_COLUMNS = {
    "boxes": ("ap_mean", "ap@0.5", "ap@0.7", "ap@0.9", "precision", "recall", "f1"),
    "outlines": ("ap_mean", "area_iou", "ap@0.5", "ap@0.7", "ap@0.9", "precision", "recall", "f1"),
}
_CARD_FIELDS = ("recaptured", "link", "licence", "parameters", "extra_data", "hardware", "images_per_second")
_FIRST_FIELDS = ("board", "model", "rank", "version", "synthetic", *_CARD_FIELDS)
_LAST_FIELDS = ("rule", "overlapping_images", "place", "shapes")
_COUNT_FIELDS = ("images", "tp", "fp", "fn", "min_score")


@dataclass(frozen=True)
class Built:
    """What `build_site` wrote."""

    index: Path
    boards: int
    verified: int
    not_reverified: int


class _SiteOptions(Struct):
    submit_to: Address | None


def build_site(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    truth: Truths = (),
    title: str = "Landslide detection leaderboard",
    submit_to: str | None = None,
) -> Built:
    """Verify every board below a folder, and write their site to a new folder or over an earlier site.

    One refused submission stops it. `submit_to` is the web address for submissions to the boards that name none.
    """
    validated(_SiteOptions, submit_to=submit_to)
    with site_folder(Path(output)) as site:
        judged, problems = judge(Path(folder), truth)
        verdicts = [verdict for board in judged for verdict in board.verdicts]
        if problems := problems + [f"{one.folder}: {one.reason}" for one in verdicts if one.status == "refused"]:
            raise CheckError(
                "\n".join(["the site was not built, because verification failed. Fix these problems:", *problems])
            )
        # Boards of real data come before synthetic ones.
        boards = [(board, standings(board)) for board in sorted(judged, key=lambda one: one.board.synthetic)]
        for board, rows in boards:
            for row in rows:
                _write_model(site / "boards" / board.name, board, row, title)
        _write_results(site, [(board, row) for board, rows in boards for row in rows if row.verified])
        index = _page(
            "index.html",
            title=title,
            boards=[
                (board, rows, speed_chart(rows), _typed_path(board.folder, Path(folder))) for board, rows in boards
            ],
            submit_to=submit_to,
            quote=shlex.quote,
            reported=read_reported(Path(folder)),
        )
        atomic.write_text(site / "index.html", index)
        # A static Space on the Hub needs this header.
        header = yaml.safe_dump({"title": title, "sdk": "static", "app_file": "index.html"}, allow_unicode=True)
        atomic.write_text(site / "README.md", f"---\n{header}---\n")
    verified = sum(verdict.status == "verified" for verdict in verdicts)
    if verified < len(verdicts):
        log.warning(
            "A board holds its labels back, so its models are shown as not re-verified. To verify them, name the "
            "board's dataset with --truth."
        )
    if not submit_to and (unnamed := [one.name for one in judged if not one.board.submit_to]):
        log.warning(f"The site gives no address for submissions to {' or '.join(unnamed)}. Give one with --submit-to.")
    return Built(Path(output) / "index.html", len(boards), verified, len(verdicts) - verified)


def _typed_path(board: Path, root: Path) -> str:
    """Return a board's folder as a submitter types it. A path from outside the working folder is cut to its end."""
    if root.anchor or ".." in root.parts:
        board = root.resolve().name / board.relative_to(root)
    return board.as_posix()


def _page(template: str, **values: object) -> str:
    return render_page(
        "yaop.leaderboard.site", template, titles=OUTLINE_TITLES, columns=_COLUMNS, rules=RULE_SENTENCES, **values
    )


def _write_model(folder: Path, judged: JudgedBoard, row: Standing, title: str) -> None:
    curves: Markup | None = None
    # A curve shows whether each box is a true positive, which would reveal held labels.
    if row.figures and judged.pinned.truth and not judged.board.held:
        verdicts = Judgement(judged.pinned.truth, row.submission.predictions.boxes, judged.board.pin.shapes).verdicts
        lanes = [curve(verdicts, lane) for lane in range(len(IOUS))]
        curves = precision_against_recall(lanes, row.figures.recall, row.figures.precision, row.figures.min_score)
    page = _page("model.html", title=title, judged=judged, row=row, curves=curves)
    atomic.write_text(folder / row.folder.name / "index.html", page)
    shutil.copyfile(row.folder / "predictions.parquet", folder / row.folder.name / "predictions.parquet")


def _spreads(figures: Figures, names: Iterable[str]) -> list[float | None]:
    """Return each of these figures with the ends of its interval. A figure that the board lacks is None."""
    known = {name: (value, *figures.intervals[name]) for name, value in figures.headline.items()}
    return [end for name in names for end in known.get(name, (None, None, None))]


def _write_results(site: Path, rows: list[tuple[JudgedBoard, Standing]]) -> None:
    records, lines = [], []
    # These columns come last, and only with a board of outlines, so that the others always have the same place.
    areas = [
        name
        for name in OUTLINE_TITLES
        if name not in TITLES and any(one.board.pin.shapes == "outlines" for one, _ in rows)
    ]
    for judged, row in rows:
        card, figures = row.submission.card, row.figures
        assert figures is not None
        about = (judged.name, card.name, row.rank, card.pin.version, judged.board.synthetic)
        first = [*about, *(getattr(card, name) for name in _CARD_FIELDS)]
        last = [judged.pinned.rule, card.overlapping_images, row.place, card.pin.shapes]
        named = dict(zip((*_FIRST_FIELDS, *_LAST_FIELDS), (*first, *last), strict=True))
        remarks = {"tied_with": [one.submission.card.name for one in row.tied_with], "same_boxes_as": row.same_boxes_as}
        records.append(named | msgspec.to_builtins(figures) | {"gain": row.gain} | remarks)
        gain = (row.gain.difference, *row.gain.interval) if row.gain else (None, None, None)
        lines.append(
            [
                *first,
                *(getattr(figures, name) for name in _COUNT_FIELDS),
                *_spreads(figures, TITLES),
                *gain,
                *last,
                *_spreads(figures, areas),
            ]
        )
    write_card(site / "results.json", records)
    spread_names, area_names = (
        [name + end for name in names for end in ("", "_low", "_high")] for names in ((*TITLES, "gain"), areas)
    )
    write_csv(site / "results.csv", [*_FIRST_FIELDS, *_COUNT_FIELDS, *spread_names, *_LAST_FIELDS, *area_names], lines)
