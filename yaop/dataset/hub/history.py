"""What a repository has published before. Every revision stays readable, whatever later ones delete."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from yaop.dataset.hub.client import download
from yaop.dataset.hub.holding import Secret
from yaop.dataset.hub.references import HubRef
from yaop.dataset.hub.release import RELEASE_PATH, TABLE_PATTERNS, Release, read_release, read_tables
from yaop.errors import CheckError

if TYPE_CHECKING:
    from huggingface_hub import HfApi

_PROSE = re.compile(r"\.gitattributes|LICEN[CS]E.*|[^/]+\.(md|cff|bib)")


@dataclass(frozen=True)
class Revision:
    """One commit of a repository."""

    ref: HubRef
    files: list[str]
    release: Release | None

    @property
    def foreign_files(self) -> list[str]:
        """Files that are neither prose nor a release's, so that there is no telling what they hold."""
        ours = {RELEASE_PATH, *self.release.files} if self.release else set()
        return [name for name in self.files if name not in ours and not _PROSE.fullmatch(name)]

    def __str__(self) -> str:
        return f"revision {str(self.ref.revision)[:8]}" + (f" ({self.release.tag})" if self.release else "")


def revision_at(api: "HfApi", repo: str, commit: str) -> Revision:
    """A commit's files, and its release if it has one."""
    ref, files = HubRef(repo, commit), api.list_repo_files(repo, repo_type="dataset", revision=commit)
    release = read_release(download(ref, [RELEASE_PATH]) / RELEASE_PATH) if RELEASE_PATH in files else None
    return Revision(ref, files, release)


def revisions(api: "HfApi", repo: str) -> Iterator[Revision]:
    """Every commit that a branch, tag or pull request leads to."""
    refs = api.list_repo_refs(repo, repo_type="dataset", include_pull_requests=True)
    seen: set[str] = set()
    for tip in [*refs.branches, *refs.tags, *(refs.pull_requests or [])]:
        if tip.target_commit not in seen:
            for commit in api.list_repo_commits(repo, repo_type="dataset", revision=tip.target_commit):
                if commit.commit_id not in seen:
                    seen.add(commit.commit_id)
                    yield revision_at(api, repo, commit.commit_id)


def require_never_shown(api: "HfApi", repo: str, secret: Secret) -> None:
    """Stop if any revision gives away what is to be held."""
    read: set[str] = set()
    for revision in revisions(api, repo):
        shown = None
        if revision.foreign_files:
            shown = f'"{revision.foreign_files[0]}", which yaop did not write and which may hold them'
        elif revision.release and revision.release.content not in read:
            read.add(revision.release.content)
            tables = read_tables(download(revision.ref, TABLE_PATTERNS), revision.release, revision.ref)
            shown = secret.given_away_by(tables)
        if shown:
            raise CheckError(
                f"hf://{repo} cannot hold the test labels: its {revision} has {shown}.\n"
                "Old revisions stay readable. Publish to a new repository, and if others could read this one, "
                "choose test ground that it never showed."
            )


def require_fit_to_open(api: "HfApi", repo: str, release: Release) -> None:
    """Stop if making a private repository public would show more than this release does."""
    for revision in revisions(api, repo):
        old = revision.release
        for shown, what in (
            (revision.foreign_files, "files that yaop did not write"),
            (old and old.observers and not release.observers, "observers' names and field photos"),
            (old and old.unlicensed_pixels and not release.unlicensed_pixels, "pixels with no licence to share them"),
        ):
            if shown:
                raise CheckError(
                    f"hf://{repo} is private, and its {revision} has {what}, which --public would show too. "
                    "Publish to a new repository."
                )
