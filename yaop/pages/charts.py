"""Charts, drawn with no display and none of pyplot's state."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure


@contextmanager
def chart(width_in: float = 5, height_in: float = 3.4) -> Iterator[tuple[Figure, Axes]]:
    """A figure with one set of axes. Text put on it inside the block is never read as TeX."""
    with matplotlib.rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
    ):
        figure = Figure(figsize=(width_in, height_in), layout="constrained")
        yield figure, figure.add_subplot()


def inline_svg(figure: Figure) -> Markup:
    """The figure as markup, the same on every run. Its text stays text, so the browser's fonts draw any script."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "yaop"}):
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])
