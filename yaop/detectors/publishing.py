"""Putting a model folder on the Hub, with a card that says what it is and how far it was checked."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from yaop.dataset.hub.client import hub_errors
from yaop.dataset.hub.references import HubRef, parse_ref
from yaop.detectors.folder import CURVES_NAME, HISTORY_NAME, INFO_NAME, WEIGHTS_NAME, ModelInfo, read_info
from yaop.detectors.loading import outside_members
from yaop.detectors.recipe import YoloSettings
from yaop.errors import InputError

# The sheet of samples stays behind: it shows training images, which may not be ours to publish.
_PUBLISHED = (INFO_NAME, WEIGHTS_NAME, HISTORY_NAME, CURVES_NAME)


@dataclass(frozen=True)
class PushedModel:
    """A model on the Hub."""

    name: str
    """What to give as MODEL; it is pinned to this upload."""
    url: str
    private: bool


def _folders(folder: Path) -> list[Path]:
    return [folder, *(each for member in read_info(folder).members for each in _folders(folder / member))]


def _code(value: object) -> str:
    return "`" + " ".join(str(value).replace("`", "'").replace("|", "\\|").split()) + "`"


def model_card(infos: list[ModelInfo], repo: str, licence: str | None) -> str:
    """The README of a model, given its own info and then that of its members."""
    info, job = infos[0], infos[0].job
    header = {"library_name": "yaop", "pipeline_tag": "object-detection", "tags": ["landslide", "remote-sensing"]}
    header |= {"license": licence.lower()} if licence else {}
    facts = {
        "Classes": ", ".join(map(_code, info.classes)),
        "Training images": f"{info.training_images}" + (", synthetic" if info.synthetic else ""),
        "Dataset hash": _code(job.dataset),
        "Views": ", ".join(job.views or ["all"]),
        "Training": f"{info.effort.minutes:g} minutes on {info.effort.hardware}; seed {job.seed}",
        "Parameters": f"{info.parameters:,}",
    } | {f"Validation {key}": f"{value:.3f}" for key, value in info.validation.items()}
    notes = [
        "The validation images also chose the weights and the threshold, so their figures are optimistic."
        if info.validation
        else "It was not validated.",
        "Its boxes are candidates for a visit, not a hazard assessment. Check it on your own imagery first.",
    ]
    if any(isinstance(each.job.recipe.model, YoloSettings) for each in infos):
        notes.append("It is built from the blocks of ultralytics, which is AGPL-3.0.")
    recipes = msgspec.json.format(msgspec.json.encode([each.job.recipe for each in infos])).decode()
    sections = [
        f"---\n{msgspec.yaml.encode(header).decode()}---",
        f"# {_code(info.name)}, a landslide detector",
        f"```sh\nyaop predict hf://{repo} IMAGES -o predictions.json\n```",
        "| | |\n|---|---|\n" + "\n".join(f"| {name} | {value} |" for name, value in facts.items()),
        " ".join(notes),
        f"## Recipe\n\n```json\n{recipes}\n```",
    ]
    return "\n\n".join(sections) + "\n"


def push_model(
    model: str | os.PathLike[str], repo: str, *, public: bool = False, licence: str | None = None
) -> PushedModel:
    """Upload a model folder in one commit. A new repository is private unless `public`."""
    folder, ref = Path(model), parse_ref(repo)
    if ref.revision:
        raise InputError(f"{ref}: a model is pushed to the main branch. Leave out @{ref.revision}.")
    if outside := outside_members(folder):
        raise InputError(f"{folder} needs {outside[0]}, which is not within it, so it would not run elsewhere.")
    folders = _folders(folder)
    card = model_card([read_info(each) for each in folders], ref.repo, licence)
    paths = [each / name for each in folders for name in _PUBLISHED if (each / name).is_file()]
    with hub_errors(ref):
        from huggingface_hub import CommitOperationAdd, HfApi

        api = HfApi()
        url = api.create_repo(ref.repo, private=not public, exist_ok=True)
        private = bool(api.model_info(ref.repo).private)
        if not private and not public:
            raise InputError(f"{ref} is a public repository. Add --public to push to it, or name another.")
        files = [CommitOperationAdd(path.relative_to(folder).as_posix(), path) for path in paths]
        files.append(CommitOperationAdd("README.md", card.encode()))
        commit = api.create_commit(ref.repo, files, commit_message=f"Publish {read_info(folder).name}")
    return PushedModel(str(HubRef(ref.repo, commit.oid)), str(url), private)
