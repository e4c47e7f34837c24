"""The errors that yaop raises on purpose. The command line prints them with no traceback."""

from importlib.util import find_spec


class YaopError(Exception):
    """A problem that the user can mend; the message names the file, the place, the cause and the way out."""

    exit_status = 2


class InputError(YaopError, ValueError):
    """A file or an argument cannot be used."""


class CheckError(YaopError):
    """The input was read, and failed a check."""

    exit_status = 1


class MissingExtraError(YaopError, ImportError):
    """The job needs packages that the core install leaves out."""


_EXTRA_MODULES = {
    "models": ("torch", "transformers", "ultralytics", "albumentations"),
    "label": ("fiftyone", "rattler"),
    "cluster": ("distributed",),
    "hub": ("datasets", "huggingface_hub"),
}


def has_extra(extra: str) -> bool:
    """Whether an extra is installed, found out without importing it."""
    return all(find_spec(module) for module in _EXTRA_MODULES[extra])


def install_command(extra: str) -> str:
    """What to run in yaop's folder to add an extra."""
    return f'pip install -c constraints.txt ".[{extra}]"'


def require_extra(extra: str) -> None:
    """Stop with the install command unless the extra is installed."""
    if not has_extra(extra):
        raise MissingExtraError(f"this needs the {extra} extra. In yaop's folder, run: {install_command(extra)}")
