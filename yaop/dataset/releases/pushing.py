"""`yaop dataset push`: publishing a version on the Hub."""

import os
import re
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from yaop import atomic
from yaop.cache import cache_folder
from yaop.dataset.releases.card import Contents
from yaop.dataset.releases.fields import validated
from yaop.dataset.releases.history import require_fit_to_open, require_never_shown, revision_at
from yaop.dataset.releases.release import BoardLink, PixelChoice, Terms
from yaop.dataset.releases.staging import Staged, files_in, stage
from yaop.dataset.store import DatasetRef, open_dataset
from yaop.dataset.truth_selection import view_kinds
from yaop.errors import CheckError, InputError, counted, require_extra
from yaop.hub.client import hub_session
from yaop.hub.references import parse_ref
from yaop.progress import log
from yaop.records.outline_column import Shapes

_TAG = re.compile(r"(?!main\Z|.*\.\.|.*\.lock\Z)\w([\w.-]{0,62}\w)?")
"""A tag on the Hub is a Git tag, so it cannot be "main", contain "..", or end in ".lock"."""
_WHY_WITHHELD = {
    "of unknown licence": "they state no licence. If you know it, give --licence.",
    "under terms not known to be open": "their terms are not a known open licence. "
    "`yaop dataset info` lists the terms. If they allow publishing, give --pixels all.",
    "under terms that forbid greying their unmapped ground": "their licence forbids greying their unmapped ground.",
    "from Google Earth": "Google's terms forbid it.",
    "not at hand": "this copy of the dataset does not have the original files.",
}
"""The end of the warning for each key of `Contents.pixels_withheld` that the user did not ask for."""


@dataclass(frozen=True)
class Pushed:
    """What `push` sent, or in a dry run would send."""

    release: str
    """The release's name, as `pull`, `score` and boards take it."""
    version: str
    public: bool
    dry_run: bool
    commit: str | None
    observers: bool
    contents: Contents
    files: dict[str, int]
    """The size of each file in bytes."""


def push(
    dataset: DatasetRef,
    repo: str,
    *,
    tag: str | None = None,
    public: bool = False,
    hold: Literal["test", "none"] | None = None,
    pixels: PixelChoice = "licensed",
    with_observers: bool = False,
    licence: str | None = None,
    credit: str | None = None,
    board: str | None = None,
    board_views: str | Collection[str] | None = None,
    board_shapes: Shapes = "boxes",
    submit_to: str | None = None,
    dry_run: bool = False,
    output: str | os.PathLike[str] | None = None,
) -> Pushed:
    """Publish a committed version as one commit and a tag. Running it again finishes an interrupted push.

    `hold="test"` keeps the test labels private, and `hold="none"` publishes labels that the repository has held so far.
    A dry run does not contact the Hub. `output` names a new folder in which to keep the release's files.
    """
    require_extra("hub")
    dataset, target = open_dataset(dataset), parse_ref(repo)
    if not dataset.committed:
        raise InputError(f"{dataset} has uncommitted changes. Commit them, or name a version, as in {dataset}@latest.")
    if not len(dataset.images):
        raise InputError(f"{dataset} has no images to publish. Import or render some, and commit.")
    if hold not in ("test", "none", None) or pixels not in ("licensed", "all", "none"):
        raise InputError('--hold must be "test" or "none", and --pixels must be "licensed", "all" or "none".')
    if (submit_to or board_views or board_shapes != "boxes") and not board:
        raise InputError("--submit-to, --board-views and --board-shapes describe a board. Name it with --board.")
    tag = tag or target.revision or next(iter(dataset.tags), f"v-{dataset.hash[:12]}")
    if not _TAG.fullmatch(tag):
        raise InputError(f'"{tag}" cannot be a tag on the Hub. Give --tag a name of letters, digits, dots and dashes.')
    views = view_kinds(board_views or ())
    link = validated(BoardLink, name=board, submit_to=submit_to, views=views, shapes=board_shapes) if board else None
    terms = Terms(target.repo, tag, hold == "test", pixels, with_observers, licence, credit, link)

    with ExitStack() as stack:
        if output is None:
            # A release is as large as the images, and the system's temporary folder may be in memory.
            folder = Path(stack.enter_context(TemporaryDirectory(dir=cache_folder("staging")))) / "release"
            folder.mkdir()
        else:
            folder = stack.enter_context(atomic.new_folder(Path(output)))
        staged = stage(dataset, terms, folder)
        _warn(staged)
        files = {path.relative_to(folder).as_posix(): path.stat().st_size for path in files_in(folder)}
        commit = None if dry_run else _upload(folder, files, staged, target.repo, public, releasing=hold == "none")
    name = f"hf://{target.repo}@{tag}"
    return Pushed(name, dataset.hash, public, dry_run, commit, staged.release.observers, staged.contents, files)


def _warn(staged: Staged) -> None:
    contents = staged.contents
    for reason, count in contents.pixels_withheld.items():
        if reason in _WHY_WITHHELD:
            log.warning(f"The pixels of {counted(count, 'image')} are not published, because {_WHY_WITHHELD[reason]}")
    if count := contents.left_out:
        log.warning(
            f"The release leaves out {counted(count, 'image')}, which show test ground or are unlabelled test images."
        )
    if contents.held and contents.pixels_withheld:
        log.warning("Nobody else can run a detector on a held image without its pixels, since it has no camera pose.")


def _upload(folder: Path, files: Collection[str], staged: Staged, repo: str, public: bool, *, releasing: bool) -> str:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    release = staged.release
    with hub_session(f"hf://{repo}") as api:
        api.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
        state = api.dataset_info(repo)
        if not state.private and not public:
            raise InputError(f"hf://{repo} is public. Give --public to publish there, or name another repository.")
        head = revision_at(api, repo, str(state.sha))
        if staged.held_ground:
            require_never_shown(api, repo, staged.held_ground)
        elif head.release and head.release.held and not releasing:
            raise CheckError(
                f"hf://{repo} holds its test labels back, and this push would publish them permanently. Give --hold "
                "test to keep them private, or --hold none to publish them."
            )
        if public and state.private:
            require_fit_to_open(api, repo, staged)

        tags = {ref.name for ref in api.list_repo_refs(repo, repo_type="dataset").tags}
        if release.tag in tags:
            commit = str(api.dataset_info(repo, revision=release.tag).sha)
            if revision_at(api, repo, commit).release != release:
                raise InputError(
                    f'hf://{repo}: the tag "{release.tag}" already names another release. Choose a new one with --tag.'
                )
            log.info("This release is already there, so nothing was uploaded.")
        else:
            stale = set(head.release.files if head.release else ()).intersection(head.files).difference(files)
            commit = api.create_commit(
                repo,
                [
                    *(CommitOperationAdd(name, folder / name) for name in files),
                    *(CommitOperationDelete(name) for name in sorted(stale)),
                ],
                repo_type="dataset",
                commit_message=f"Publish {release.tag}",
                # The checks above are valid only if nobody has pushed since, so the commit fails if someone has.
                parent_commit=state.sha,
            ).oid
            api.create_tag(repo, tag=release.tag, revision=commit, repo_type="dataset")
        if public and state.private:
            api.update_repo_settings(repo, repo_type="dataset", private=False)
    return commit
