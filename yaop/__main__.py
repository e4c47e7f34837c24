"""The `yaop` program, and `python -m yaop`."""

import sys

_LIGHT_COMMANDS = ("capture", "dataset", "field", "score", "compare", "qa")


class _NoPandas:
    """Arrow imports pandas only to know its types. That takes longer than many a command."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(f"{name} is kept out of this command", name=name)


def _is_light(arguments: list[str]) -> bool:
    """Whether the command is sure to load no model, App or Hub client, whose libraries need pandas."""
    of_the_hub = any(
        word in ("push", "pull", "hf", "--format=hf") or "hf:" in word for word in map(str.lower, arguments)
    )
    return bool(arguments) and arguments[0] in _LIGHT_COMMANDS and not of_the_hub


def main() -> None:
    if _is_light(sys.argv[1:]):
        sys.meta_path.insert(0, _NoPandas)
    from yaop.cli.main import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
