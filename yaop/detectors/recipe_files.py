"""Reading recipes: the shipped ones by name, and users' own TOML files."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from yaop.detectors.recipe import Recipe
from yaop.errors import InputError
from yaop.formats.text import read_text

SHIPPED = Path(__file__).with_name("recipes")
PRESETS = ("paper", "cpu", "quick")
_MAX_EXTENDS = 16
"""The longest chain of `extends`. It is generous, and only serves to catch a recipe that extends itself."""
_CHOICES = frozenset({"kind", "size", "anchors", "attention", "box_loss", "backbone", "method", "optimizer"})
"""These fields take one of a few words in any letter case, because papers write them as CBAM or SIoU."""

Tree = dict[str, Any]


def names_in(folder: Path) -> list[str]:
    """Return the names of the TOML files in a folder, without their suffix."""
    return sorted(path.stem for path in folder.glob("*.toml"))


def find_toml(name: str | os.PathLike[str], shipped: Path, noun: str, beside: Path = Path()) -> Path:
    """Return the shipped file of this name, or else the file at this path. `noun` names its kind in the error."""
    if (plain := os.fspath(name).strip().lower()) in names_in(shipped):
        return shipped / f"{plain}.toml"
    if (beside / name).is_file():
        return beside / name
    raise InputError(f'there is no {noun} "{name}". Name a TOML file, or one of: {", ".join(names_in(shipped))}.')


def read_toml(path: Path) -> Tree:
    """Read the tables of a TOML file."""
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that line.") from None


def is_recipe(name: str) -> bool:
    """Return whether a name means a recipe to train, and not an existing model."""
    return name.lower() in names_in(SHIPPED) or name.lower().endswith(".toml")


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Tree:
    """Return `base` updated by `changes`, table by table.

    A dotted key such as `training.batch` names a nested field.
    """
    result = dict(base)
    for dotted, value in changes.items():
        key, dot, rest = dotted.partition(".")
        value = {rest: value} if dot else value
        if isinstance(value, Mapping):
            value = merged(result[key] if isinstance(result.get(key), dict) else {}, value)
        result[key] = value.strip().lower() if key in _CHOICES and isinstance(value, str) else value
    return result


def parse_settings(assignments: Iterable[str]) -> Tree:
    """Parse changes such as `training.batch=8`. A value that is not valid TOML is text, so words need no quotes."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f'--set "{assignment}" has no value. Write it like --set training.batch=8.')
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            settings[key] = text
    return settings


def _changed(recipe: Tree, changes: Mapping[str, Any]) -> Tree:
    """Apply changes to a recipe. An input size that is asked for is used, so it turns off an inherited `label_px`."""
    training = merged({}, changes).get("training")
    inherited = recipe.get("training")
    if (
        isinstance(training, dict)
        and "image_px" in training
        and isinstance(inherited, dict)
        and "label_px" in inherited
    ):
        recipe = merged(recipe, {"training.label_px": None})
    return merged(recipe, changes)


def _resolved(path: Path, preset: str, depth: int = 0) -> Tree:
    """Read a recipe file, and merge in the recipe that it extends and its tables for the preset."""
    if depth > _MAX_EXTENDS:
        raise InputError(f"{path} extends itself, or more than {_MAX_EXTENDS} other recipes. Shorten the chain.")
    tree = read_toml(path)
    presets = tree.pop("presets", {})
    if not isinstance(presets, dict) or not all(key in PRESETS and isinstance(presets[key], dict) for key in presets):
        raise InputError(f"{path}: presets must be tables named {', '.join(PRESETS)}, such as [presets.cpu.training].")
    base: Tree = {}
    if "extends" in tree:
        base = _resolved(find_toml(str(tree.pop("extends")), SHIPPED, "recipe", path.parent), preset, depth + 1)
    return _changed(_changed(base, tree), presets.get(preset, {}))


def load_recipe(name: str | os.PathLike[str], preset: str, settings: Mapping[str, Any] | None = None) -> Recipe:
    """Load a recipe with a preset, and apply changes such as `{"training.batch": 8}`."""
    if preset not in PRESETS:
        raise InputError(f'there is no preset "{preset}". Choose from {", ".join(PRESETS)}.')
    path = find_toml(name, SHIPPED, "recipe")
    try:
        tree = _changed({"name": path.stem} | _resolved(path, preset) | {"preset": preset}, settings or {})
    except RecursionError:
        raise InputError(f"recipe {name} has tables nested hundreds deep. Use at most four levels.") from None
    if isinstance(tree.get("model"), dict) and tree["model"].get("kind") == "fusion":
        if not isinstance(tree.get("members", {}), dict):
            raise InputError(
                f"recipe {name}: `members` is in the wrong place. List a fusion's members as model.members."
            )
        shared = {table: tree.pop(table) for table in ("training", "augmentation") if table in tree}
        tree = merged(tree, {"members.all": shared})
    try:
        return msgspec.convert(tree, Recipe, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"recipe {name}: {str(error).replace('$.', '')}. docs/training.md lists the fields.") from None
