"""Arrow and pyogrio import pandas only to see whether it is there, which takes longer than many a command."""

import sys
import traceback

_GO_BETWEENS = ("importlib", "_frozen_importlib", "_frozen_importlib_external", "pyarrow", "pyogrio")


class PandasProbes:
    """An import finder that hides pandas from those two when it is yaop, which has no use for it, that calls them.

    Any other library, and a user's detector, imports it as usual. Arrow looks again when asked for a data frame.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in ("pandas", "geopandas"):
            frames = traceback.walk_stack(sys._getframe(1))
            packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames)
            if next((package for package in packages if package not in _GO_BETWEENS), None) == "yaop":
                raise ModuleNotFoundError(f"{name} is hidden from yaop's own code", name=name)
