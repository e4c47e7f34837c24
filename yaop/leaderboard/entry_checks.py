"""Check a new submission against the board that it will join, and against the submissions that are already there."""

from contextlib import suppress
from pathlib import Path

from yaop.errors import CheckError, InputError, YaopError
from yaop.leaderboard.board_truth import BoardTruth
from yaop.leaderboard.boards import BOARD_NAME, SUBMISSIONS, Board, is_board, submission_folders
from yaop.leaderboard.lookalikes import same_boxes, same_name
from yaop.leaderboard.submissions import CARD_NAME, SubmissionCard, read_submission
from yaop.leaderboard.untrusted_files import read_card
from yaop.progress import log
from yaop.records.boxes import Boxes


def board_around(folder: Path, pinned: BoardTruth) -> Path | None:
    """Return the board that a new submission's folder lies in, if any, and stop if `verify` would refuse it there."""
    folder = folder.resolve()
    if (board := next(filter(is_board, folder.parents), None)) is None:
        return None
    if folder.parent != board / SUBMISSIONS:
        raise InputError(
            f"{folder} is inside a board, but not directly in its {SUBMISSIONS} folder. "
            f"Write to {board / SUBMISSIONS / folder.name}, or to a folder outside the board."
        )
    if (pin := read_card(board / BOARD_NAME, Board).pin) != pinned.pin:
        raise CheckError(
            f"{board} is pinned to {pin}, and this submission is for {pinned.pin}. Submit to that board's folder, "
            "or write to a folder outside it."
        )
    return board


def require_free_name(board: Path, folder: Path, model: str) -> None:
    """Stop if a submission on the board already has this model's name, or this folder's."""
    names = {}
    for other in submission_folders(board):
        # Another person's damaged submission is for `verify` to report, and must not stop this one.
        with suppress(YaopError):
            names[other] = read_card(other / CARD_NAME, SubmissionCard).name
    if other_folder := same_name(folder, model, names):
        raise InputError(
            f'{other_folder} already exists, for the model "{names[other_folder]}". Give your submission a --name '
            "and a folder that no other on the board has."
        )


def warn_of_same_boxes(board: Path, folder: Path, boxes: Boxes, pinned: BoardTruth) -> None:
    """Warn of each submission on the board that has nearly the same boxes. `boxes` must have the ids of `pinned`."""
    for other in submission_folders(board):
        with suppress(YaopError):
            submission = read_submission(other, pinned)
            if any(same_boxes({folder: boxes, other: submission.predictions.boxes})):
                log.warning(
                    f'These are nearly the same {pinned.pin.shapes} as those of "{submission.card.name}" in {other}. '
                    "Check that you named your own predictions. The site will mark both models."
                )
