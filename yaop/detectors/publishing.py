"""Uploading a model folder to the Hub, with a model card that says how it was trained and validated."""

import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from yaop.dataset.truth_selection import RULE_SENTENCES
from yaop.detectors.model_folder import (
    CURVES_NAME,
    HISTORY_NAME,
    INFO_NAME,
    WEIGHTS_NAME,
    ModelInfo,
    is_own_member,
    model_folders,
    outside_members,
    read_info,
    record_bytes,
)
from yaop.detectors.model_location import locate_model
from yaop.detectors.recipe import DetrSettings, NetworkSettings, Recipe, ScarpSettings, YoloSettings
from yaop.detectors.recipe_files import SHIPPED, names_in
from yaop.errors import InputError
from yaop.formats.rasters.relief import recipe_words
from yaop.hub.client import hub_session
from yaop.hub.references import HubRef, parse_ref
from yaop.pages.html import render_page
from yaop.records.rows import Colouring

# The sheet of samples and the record of seen images are not uploaded: they reveal the training images and their places.
_COPIED = (WEIGHTS_NAME, HISTORY_NAME, CURVES_NAME)
_IN_A_NEW_REPOSITORY = (".gitattributes", "README.md")
_LOCAL_FOLDER = "(a local folder)"


@dataclass(frozen=True)
class PushedModel:
    """A model on the Hub."""

    name: str
    """The name to give as MODEL. It is pinned to this upload's commit."""
    url: str
    private: bool


def _public_origin(pretrained: str) -> str:
    """Keep the name of pretrained weights only if it is known to be a name on the Hub, and so is not a local path."""
    from huggingface_hub import try_to_load_from_cache

    if pretrained in ("", DetrSettings().pretrained, ScarpSettings().pretrained):
        return pretrained
    with suppress(ValueError):
        if not Path(pretrained).exists() and try_to_load_from_cache(pretrained, "config.json"):
            return pretrained
    return _LOCAL_FOLDER


def _without_paths(value: Any, key: str = "") -> Any:
    """Return a recipe's tables without local paths. A member that is not a shipped recipe is named by its number."""
    if isinstance(value, dict):
        return {name: _without_paths(inner, name) for name, inner in value.items()}
    if key == "pretrained" and isinstance(value, str):
        return _public_origin(value)
    if key == "members" and isinstance(value, list | tuple):
        shipped = names_in(SHIPPED)
        return [name if name in shipped else f"member {number}" for number, name in enumerate(value, 1)]
    return value


def _public_info(folder: Path) -> ModelInfo:
    info = read_info(folder)
    recipe = msgspec.convert(_without_paths(msgspec.to_builtins(info.job.recipe)), Recipe)
    return structs.replace(info, job=structs.replace(info.job, recipe=recipe))


def _colouring_words(colouring: Colouring | None) -> str:
    if colouring and colouring.relief:
        return recipe_words(colouring.relief)
    parts = []
    if colouring and colouring.bands:
        parts.append(f"bands {','.join(map(str, colouring.bands))}")
    if colouring and colouring.stretch:
        parts.append("stretched from {:g} to {:g}".format(*colouring.stretch))
    if colouring and colouring.shading:
        parts.append(f"hill shading {colouring.shading:g}")
    return ", ".join(parts) or "8-bit RGB"


def _code(value: object) -> str:
    return "`" + " ".join(str(value).replace("`", "'").replace("|", "\\|").split()) + "`"


def model_card(infos: list[ModelInfo], repo: str, licence: str | None) -> str:
    """Return a model's README. `infos` describes the model first, and then its members."""
    header = {"library_name": "yaop", "pipeline_tag": "object-detection", "tags": ["landslide", "remote-sensing"]}
    header |= {"license": licence.lower()} if licence else {}
    return render_page(
        "yaop.detectors",
        "model_card.md",
        header=msgspec.yaml.encode(header).decode(),
        repo=repo,
        info=infos[0],
        code=_code,
        rules=[RULE_SENTENCES[each.rule] for each in infos if each.rule],
        colours=map(_colouring_words, infos[0].colourings),
        uses_ultralytics=any(isinstance(each.job.recipe.model, YoloSettings) for each in infos),
        recipes=msgspec.json.format(msgspec.json.encode([each.job.recipe for each in infos])).decode(),
    )


def _files(folder: Path, repo: str, licence: str | None) -> dict[str, Path | bytes]:
    """Return every file to upload, by its name in the repository."""
    infos = {each: _public_info(each) for each in model_folders(folder)}
    files: dict[Path, Path | bytes] = {folder / "README.md": model_card(list(infos.values()), repo, licence).encode()}
    for each, info in infos.items():
        files[each / INFO_NAME] = record_bytes(info)
        files |= {each / name: each / name for name in _COPIED if (each / name).is_file()}
    return {path.relative_to(folder).as_posix(): content for path, content in files.items()}


def _pushed_earlier(api: Any, repo: str, present: set[str], prefix: str = "") -> set[str]:
    """Return the files that the repository's own `model.json` accounts for. Its owner may have added any others."""
    if prefix + INFO_NAME not in present:
        return set()
    try:
        info = read_info(Path(api.hf_hub_download(repo, prefix + INFO_NAME)).parent)
    except InputError:
        return set()
    names = [INFO_NAME, *_COPIED] if isinstance(info.job.recipe.model, NetworkSettings) else [INFO_NAME]
    members = (_pushed_earlier(api, repo, present, f"{prefix}{name}/") for name in info.members if is_own_member(name))
    return {prefix + name for name in names}.union(*members) & present


def _require_visibility(ref: HubRef, public: bool, is_private: bool) -> None:
    if not is_private and not public:
        raise InputError(f"{ref} is a public repository. Add --public to push to it, or name another repository.")
    if is_private and public:
        raise InputError(
            f"{ref} is a private repository, and making it public would publish its earlier commits too. "
            "Leave out --public, name a new repository, or make this one public in its settings on the Hub."
        )


def push_model(
    model: str | os.PathLike[str], repo: str, *, public: bool = False, licence: str | None = None
) -> PushedModel:
    """Upload a model folder in one commit. A new repository is private unless `public`."""
    folder, ref = locate_model(model).place, parse_ref(repo)
    if not isinstance(folder, Path):
        raise InputError(f"{model} is not a folder on this computer. Name the folder that `yaop train` wrote.")
    if ref.revision:
        raise InputError(f"{ref}: a model is pushed to the main branch. Leave out @{ref.revision}.")
    if outside := outside_members(folder):
        raise InputError(
            f"{folder} needs the member {outside[0]}, which is not within it, so it would not run on another computer. "
            "Only a fusion of models that yaop trained can be pushed."
        )
    with hub_session(ref) as api:
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        files = _files(folder, ref.repo, licence)
        url = api.create_repo(ref.repo, private=not public, exist_ok=True)
        state = api.model_info(ref.repo)
        present = {file.rfilename for file in state.siblings or ()}
        _require_visibility(ref, public, bool(state.private))
        earlier = _pushed_earlier(api, ref.repo, present)
        if not earlier and (others := sorted(present.difference(_IN_A_NEW_REPOSITORY))):
            raise InputError(
                f"{ref} contains files that yaop did not push, such as {others[0]}. A push would replace its card and "
                "its weights, so name another repository."
            )
        stale = map(CommitOperationDelete, sorted(earlier - set(files)))
        changes: list[Any] = [*starmap(CommitOperationAdd, files.items()), *stale]
        commit = api.create_commit(ref.repo, changes, commit_message=f"Publish {read_info(folder).name}")
    return PushedModel(str(HubRef(ref.repo, commit.oid)), str(url), not public)
