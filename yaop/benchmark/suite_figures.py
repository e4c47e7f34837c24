"""Draw a suite's charts: precision against recall, convergence, and the sweep of a fusion's thresholds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from yaop import atomic
from yaop.benchmark.row_predictions import RowRun
from yaop.evaluation.caveats import is_synthetic
from yaop.evaluation.judgement import Judgement
from yaop.evaluation.tuning import sweep_f1
from yaop.metrics.precision_recall import curve
from yaop.pages.charts import chart

_DASHES = ("-", "--", ":")


@contextmanager
def _saved(path: Path, run: RowRun, title: str, width_in: float = 7) -> Iterator[tuple[Figure, Axes]]:
    with chart(width_in, 4.2) as (figure, axes), atomic.replacing(path) as partial:
        figure.suptitle(title + " (synthetic data)" * is_synthetic(run.stage.test))
        yield figure, axes
        figure.savefig(partial, dpi=110)


def write_precision_recall(path: Path, runs: Sequence[RowRun]) -> Path:
    """Draw every row's curve on the test split, with a colour for each model and a line style for each view."""
    names = list(dict.fromkeys(run.entry.name for run in runs))
    views = list(dict.fromkeys(run.stage.view for run in runs))
    with _saved(path, runs[0], "Test split, at IoU 0.5" + " of outlines" * (runs[0].stage.shapes == "outlines")) as (
        figure,
        axes,
    ):
        for run in runs:
            line = curve(Judgement(run.stage.test, run.on(run.stage.test).boxes, run.stage.shapes).verdicts, 0)
            style = {"color": f"C{names.index(run.entry.name)}", "linestyle": _DASHES[views.index(run.stage.view)]}
            axes.plot(line.recall, line.precision, label=run.label, linewidth=1.2, **style)  # type: ignore[arg-type]
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        figure.legend(loc="outside right center", frameon=False)
    return path


def write_convergence(path: Path, runs: Sequence[RowRun]) -> Path:
    """Draw AP on the validation images against the epoch, for the rows that were trained."""
    with _saved(path, runs[0], "Convergence") as (figure, axes):
        for run in runs:
            axes.plot(*np.transpose(run.facts.curve), ".-", label=run.label, linewidth=1.2)
        axes.set(xlabel="Epoch", ylabel="COCO AP50 on validation", ylim=0)
        figure.legend(loc="outside right center", frameon=False)
    return path


def write_sweep(path: Path, fusion: RowRun, members: Sequence[RowRun]) -> Path:
    """Draw F1 over a grid of thresholds.

    People choose thresholds by it, so it uses validation images if there are any.
    """
    truth, split = (fusion.stage.val, "validation") if fusion.stage.val else (fusion.stage.test, "test")
    boxes_of = "the boxes of " * (fusion.stage.shapes == "outlines")
    with _saved(path, fusion, f"F1 of {boxes_of}{fusion.label} on the {split} split", 10.5) as (figure, whole):
        whole.remove()
        for axes, before in zip(figure.subplots(1, 2), (False, True), strict=True):
            sweep = sweep_f1(
                truth, [member.on(truth) for member in members], method=fusion.entry.method, cut_before=before
            )
            axes.imshow(sweep.f1, origin="lower", vmin=0, vmax=1, aspect="auto")
            for (row, column), f1 in np.ndenumerate(sweep.f1):
                weight, colour = "bold" if f1 == sweep.f1.max() else "normal", "black" if f1 > 0.55 else "white"
                axes.text(column, row, f"{f1:.2f}", ha="center", va="center", size=8, color=colour, weight=weight)
            axes.set_xticks(range(len(sweep.min_scores)), map(str, sweep.min_scores))
            axes.set_yticks(range(len(sweep.ious)), map(str, sweep.ious))
            axes.set(xlabel=f"Confidence threshold, {'before' if before else 'after'} fusion", ylabel="Fusion IoU")
    return path
