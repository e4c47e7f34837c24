"""The `leaderboard verify` command, which recomputes every score from the predictions and the labels."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from yaop.dataset.store import Dataset, DatasetRef
from yaop.errors import CheckError, InputError, YaopError, without_python_hint
from yaop.evaluation.judgement import Judgement
from yaop.leaderboard.board_truth import BoardTruth, at_version, board_truth_of, open_dataset_or_release, version_of
from yaop.leaderboard.boards import BOARD_NAME, SUBMISSIONS, Board, is_board, read_board, submission_folders
from yaop.leaderboard.changes import rewritten
from yaop.leaderboard.lookalikes import same_boxes, same_name
from yaop.leaderboard.submission_scores import Figures, checked_figures, require_equal
from yaop.leaderboard.submissions import CARD_NAME, SCORES_NAME, Submission, read_submission
from yaop.leaderboard.untrusted_files import require_plain_name, write_card
from yaop.progress import track

Truths = DatasetRef | Sequence[DatasetRef]


@dataclass(frozen=True)
class SubmissionCheck:
    """The result of verifying one submission."""

    board: str
    folder: Path
    model: str | None
    status: Literal["verified", "not re-verified", "refused"]
    reason: str | None = None
    scores: Figures | None = None
    """The recomputed scores, or None. The scores that the submission records are never given here."""
    same_boxes_as: list[str] = field(default_factory=list)
    """The other models on the board that have nearly the same boxes. This is a remark, and refuses nothing."""


@dataclass(frozen=True)
class Verified:
    """The outcome of `verify`."""

    ok: bool
    submissions: list[SubmissionCheck]
    problems: list[str]
    """The problems with the boards themselves, as opposed to single submissions."""


@dataclass(eq=False)
class JudgedBoard:
    """A board with the verdict on each submission, and the contents of those that were not refused."""

    folder: Path
    name: str
    board: Board
    pinned: BoardTruth
    verdicts: list[SubmissionCheck] = field(default_factory=list)
    accepted: dict[Path, Submission] = field(default_factory=dict)


def verify_boards(
    folder: str | os.PathLike[str],
    *,
    truth: Truths = (),
    base: str | os.PathLike[str] | None = None,
    strict: bool = False,
    record: bool = False,
) -> Verified:
    """Verify the submissions of a board, of the board that a submission lies in, or of all boards below a folder.

    `truth` names the datasets or Hub releases that have held labels. With `base`, an earlier copy of the folder, no
    file of it may have changed. `strict` fails what cannot be re-verified. `record` writes scores that are missing.
    """
    if (Path(folder) / CARD_NAME).exists() and is_board(board := Path(folder).resolve().parent.parent):
        # A model's name must be unique on its board, so a submission is verified together with the others.
        folder = board
    boards, problems = judge(Path(folder), truth, None if base is None else Path(base))
    if base is not None:
        problems += map(_printable, rewritten(Path(base), Path(folder)))
    for judged in boards if record else ():
        for verdict in judged.verdicts:
            if verdict.scores and judged.accepted[verdict.folder].recorded is None:
                write_card(verdict.folder / SCORES_NAME, verdict.scores)
    verdicts = [verdict for judged in boards for verdict in judged.verdicts]
    passing = ("verified",) if strict else ("verified", "not re-verified")
    return Verified(not problems and all(verdict.status in passing for verdict in verdicts), verdicts, problems)


def judge(root: Path, truth: Truths, base: Path | None = None) -> tuple[list[JudgedBoard], list[str]]:
    """Verify every board at or below a folder. Return the boards, and the problems with the boards themselves.

    Of two submissions with one name, the one that is also in `base`, an earlier copy of the folder, keeps it.
    """
    folders = sorted(path.parent for path in root.rglob(BOARD_NAME))
    if not folders:
        hint = "Put the submission in a board's submissions folder, and name the board."
        raise InputError(
            f"{root} contains no board. "
            + (hint if (root / CARD_NAME).exists() else "Make one with `yaop leaderboard new`.")
        )
    refs = [truth] if isinstance(truth, str | os.PathLike | Dataset) else truth
    sources = {str(ref): open_dataset_or_release(ref) for ref in refs}
    boards, problems = [], []
    for folder in folders:
        try:
            older = submission_folders(base / folder.relative_to(root)) if base else []
            boards.append(_judged(folder, list(sources.values()), {path.name for path in older}))
        except YaopError as error:
            problems.append(str(error))
    versions = {judged.board.pin.version for judged in boards}
    for name, source in sources.items():
        if not problems and not any(at_version(source, version) for version in versions):
            pinned = ", ".join(sorted(version[:12] for version in versions))
            problems.append(
                f"{name} is version {version_of(source)[:12]}, and the boards are pinned to {pinned}. Give one of "
                "those versions."
            )
    problems += [
        f'two boards are in folders named "{name}". Rename one.'
        for name, count in Counter(judged.name.casefold() for judged in boards).items()
        if count > 1
    ]
    problems += [
        f"{card.parent} is not in a board's {SUBMISSIONS} folder. Move it there."
        for card in sorted(root.rglob(CARD_NAME))
        if card.parent.parent.name != SUBMISSIONS or not is_board(card.parent.parent.parent)
    ]
    return boards, list(map(_printable, problems))


def _judged(folder: Path, sources: list[Dataset], older: set[str]) -> JudgedBoard:
    require_plain_name(folder)
    board, pinned = read_board(folder)
    for source in filter(None, (at_version(source, board.pin.version) for source in sources)):
        pinned = _more_complete(pinned, board_truth_of(source, board.pin, pinned.name), folder)
    judged = JudgedBoard(folder, folder.resolve().name, board, pinned)
    if (folder / SUBMISSIONS).is_symlink():
        raise CheckError(f"{folder / SUBMISSIONS} is a link. Replace it with an ordinary folder.")
    entries = sorted(submission_folders(folder), key=lambda path: path.name not in older)
    for entry in track(entries, f"Verifying {judged.name}"):
        model = None
        try:
            submission = read_submission(entry, pinned)
            model = submission.card.name
            if other := same_name(entry, model, {path: one.card.name for path, one in judged.accepted.items()}):
                raise CheckError(
                    f"{entry} and {other} have the same name. Remove the one that was added last, and submit it "
                    "again under another name."
                )
            scores = _recomputed(submission, pinned)
        except YaopError as error:
            judged.verdicts.append(SubmissionCheck(judged.name, entry, model, "refused", _printable(str(error))))
            continue
        judged.accepted[entry] = submission
        if scores is None:
            reason = "the labels are held; name their dataset with --truth"
            judged.verdicts.append(SubmissionCheck(judged.name, entry, model, "not re-verified", reason))
        else:
            judged.verdicts.append(SubmissionCheck(judged.name, entry, model, "verified", scores=scores))
    verdicts = {verdict.folder: verdict for verdict in judged.verdicts}
    for pair in same_boxes({path: one.predictions.boxes for path, one in judged.accepted.items()}):
        for one, copy in (pair, pair[::-1]):
            verdicts[one].same_boxes_as.append(judged.accepted[copy].card.name)
    return judged


def _more_complete(own: BoardTruth, given: BoardTruth, folder: Path) -> BoardTruth:
    """Check that a board's own files agree with a dataset, and return whichever of the two has the labels."""
    agree = own.labels.categories == given.labels.categories
    for held in (False, True):
        if (ours := own.listing(held=held)) and (theirs := given.listing(held=held)):
            agree = agree and ours.images == theirs.images
    if own.held_ids and given.held_ids:
        agree = agree and own.held_ids.items() <= given.held_ids.items()
    if own.rule and given.rule:
        agree = agree and own.rule == given.rule
    if own.truth and given.truth:
        agree = agree and own.labels.scores_like(given.labels)
        if val := own.validation_labels:
            agree = agree and given.validation_labels is not None and val.scores_like(given.validation_labels)
    if not agree:
        raise CheckError(
            f"{folder}: the board's images or labels are not those of {own.pin}, to which it is pinned. Restore the "
            "board's files, or make it again."
        )
    if given.truth:
        # A held release has the labels of its other splits, and no held ids for them.
        return given if given.held_ids or not own.labels.ids_are_held else own
    if own.truth:
        return own
    return replace(
        own, validation_labels=given.validation_labels, validation=given.validation, rule=own.rule or given.rule
    )


def _recomputed(submission: Submission, pinned: BoardTruth) -> Figures | None:
    card = submission.card
    if submission.validation:
        # `best_threshold` would refuse predictions with no true positive. Older submissions got 0.5 for those.
        clear = pinned.threshold_truth()
        derived = Judgement(clear, submission.validation.boxes.on(clear.images), card.pin.shapes).best_min_score()
        message = "its {} is {}, and its validation predictions give {}."
        require_equal({"threshold": card.min_score}, {"threshold": derived}, message)
    if pinned.truth is None:
        return None
    if card.threshold_is_derived and pinned.validation is None:
        raise CheckError("its threshold is said to come from the val split, but the dataset has none. Submit again.")
    scores = checked_figures(pinned.truth, submission.predictions, card.pin.shapes)
    if submission.recorded:
        message = SCORES_NAME + " says that {} is {}, but the recomputed value is {}."
        require_equal(submission.recorded.points(), scores.points(), message)
    return scores


def _printable(message: str) -> str:
    """Remove control characters. Messages quote strangers' text, which must not fake a log line or steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]+", " ", without_python_hint(message))
