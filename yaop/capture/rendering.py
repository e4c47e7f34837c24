"""`yaop capture render`: drawing the views of a plan into a dataset."""

import os
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from yaop.capture.grids import describe_bounds
from yaop.capture.recording import Recorder
from yaop.capture.render_checks import DrawnViews
from yaop.capture.renderer import MIN_COVERAGE, Renderer, Skipped
from yaop.dataset.manifest import is_dataset
from yaop.dataset.projection import IMAGERY_GAPS
from yaop.dataset.store import open_dataset
from yaop.dataset.terrains import with_elevation
from yaop.errors import InputError
from yaop.formats.pictures import encode
from yaop.formats.plan import read_plan
from yaop.formats.rasters.elevation import Dem
from yaop.formats.rasters.imagery import open_imagery
from yaop.formats.rasters.raster_file import closing_rasters
from yaop.geometry.frame import neighbours_together, to_wkb
from yaop.geometry.sight import require_relief
from yaop.kernels import THREADS
from yaop.progress import log, track
from yaop.records.rows import Colouring, Image, View

_SAVE_EVERY_S = 3.0
"""The shortest time between saves of the dataset. An interrupted run resumes from the last save."""
_PIXELS_AT_ONCE = 100_000_000
"""The most pixels that all threads together draw at one time. Large views get fewer threads, to limit memory."""
_LARGEST_PX = 8192 * 8192


@dataclass(frozen=True)
class Rendered:
    """What `render` did with a plan's views."""

    dataset: Path
    views: int
    rendered: int
    recaptured: int
    """How many of the rendered views filled an image whose pixels were withheld."""
    existing: int
    """How many views the dataset already had, and kept."""
    skipped: int
    empty: list[str]
    underground: list[str]


def _in_turn(work: Callable[[View], Image | Skipped], views: Sequence[View]) -> Generator[Image | Skipped, None, None]:
    """Yield the results in order. The threads run only a few views ahead, so that Ctrl-C stops them quickly."""
    largest = max((view.width_px * view.height_px for view in views), default=1)
    threads = max(min(THREADS, _PIXELS_AT_ONCE // largest), 1)
    pool, ahead = ThreadPoolExecutor(threads), deque[Future[Image | Skipped]]()
    try:
        for view in views:
            ahead.append(pool.submit(work, view))
            if len(ahead) > 8 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _nothing_drawn(plan: object, views: Sequence[View], renderer: Renderer, underground: int) -> InputError:
    lons, lats = [view.lon for view in views], [view.lat for view in views]
    inside = f"; {underground:,} start underground" if underground else ""
    lines = [
        f"{plan}: no view has enough ground to draw{inside}.",
        f"The plan's targets span {describe_bounds(min(lons), min(lats), max(lons), max(lats))}.",
        f"{renderer.imagery.name} spans {describe_bounds(*renderer.imagery.source.grid.bounds)}.",
    ]
    if renderer.surface.has_relief:
        lines.append(f"{renderer.surface.name} spans {describe_bounds(*renderer.surface.grid.bounds)}.")
    return InputError("\n".join([*lines, "If these overlap, plan with a shorter range, or lower --min-coverage."]))


def _warn_of_skipped(names: Sequence[str], why: str) -> None:
    if names:
        more = ", ..." if len(names) > 3 else ""
        log.warning(f"skipped {len(names):,} of the views, {why}: {', '.join(names[:3])}{more}")


def _earlier_images(output: str | os.PathLike[str], views: Sequence[View]) -> Sequence[Image]:
    """Return the images whose colouring new views should match: the stored views of this plan, or else all images."""
    if not is_dataset(Path(output)):
        return ()
    images = open_dataset(Path(output)).images
    planned = images.where(images.has("view.view_id", (view.view_id for view in views)))
    return (planned if len(planned) else images).rows


def _earlier_shading(output: object, earlier: Sequence[Image]) -> float:
    colourings = {image.colouring for image in earlier if image.source == "rendered"}
    shadings = sorted({(colouring and colouring.shading) or 0.0 for colouring in colourings})
    if len(shadings) > 1:
        listed = " and ".join(f"{shading:g}" for shading in shadings)
        raise InputError(f"{output} has views with a shading of {listed}. Choose the shading with --shading.")
    return shadings[0] if shadings else 0.0


@closing_rasters()
def render(
    plan: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    imagery: str | os.PathLike[str],
    dem: Dem = None,
    png: bool = False,
    shading: float | None = None,
    min_coverage: float = MIN_COVERAGE,
    bands: str | Sequence[int] | None = None,
    stretch: str | Sequence[float] | None = None,
    licence: str | None = None,
    credit: str | None = None,
    synthetic: bool = False,
    replace: bool = False,
) -> Rendered:
    """Draw a plan's views into a new or existing dataset. Stored views are kept, so an interrupted run can resume.

    With `imagery="relief"`, the views are drawn from the DEM alone.

    Bands, stretch and shading default to those of the dataset's views. Without `replace`, it stops if a stored view
    has other imagery, terrain, colours, licence or credit. A view is skipped if less than `min_coverage` of it shows
    ground, or if its camera is inside a hill.
    """
    if not 0 <= min_coverage <= 1:
        raise InputError(f"--min-coverage is {min_coverage}, but must be from 0 to 1.")
    planned = read_plan(plan)
    earlier = _earlier_images(output, planned.views)
    recorder = Recorder(
        output,
        dem,
        source="rendered",
        sites=planned.sites,
        licence=licence,
        credit=credit,
        synthetic=synthetic,
        replacing=replace,
    )
    recorded = (image.colouring for image in earlier)
    ortho = open_imagery(imagery, bands=bands, stretch=stretch, recorded=recorded, surface=recorder.surface)
    recorder.add_terms(ortho.credit, ortho.synthetic)
    shading = _earlier_shading(output, () if ortho.is_relief else earlier) if shading is None else float(shading)
    colouring = structs.replace(ortho.colouring or Colouring(), shading=shading) if shading else ortho.colouring
    renderer, suffix = Renderer(ortho, recorder.surface, shading=shading), ".png" if png else ".jpg"
    pending = recorder.pending(planned.views)
    views = [pending[index] for index in neighbours_together([(view.lon, view.lat) for view in pending])]
    for view in views:
        if view.tilt:
            require_relief(recorder.surface, f'{plan}: the oblique view "{view.view_id}"')
        if view.width_px * view.height_px > _LARGEST_PX:
            raise InputError(f'{plan}: "{view.view_id}" has more than 8192 by 8192 pixels. Give it a smaller size.')
    drawn = DrawnViews(renderer, colouring, dem_given=dem is not None)
    if recorder.before and not replace:
        # A view that was captured again is not expected to match the original, which was withheld.
        kept = (image for image in recorder.stored(planned.views) if not image.recaptured)
        drawn.require_same(recorder.before, [image for image in kept if recorder.before.pixels_path(image)], suffix)

    def capture(view: View) -> Image | Skipped:
        drawing = renderer.draw(view, min_coverage=min_coverage)
        if isinstance(drawing, str):
            return drawing
        if (footprint := drawing.footprint()) is None:
            return "empty"
        return recorder.image(
            with_elevation(view, drawing.sight),
            encode(drawing.rgba, suffix),
            suffix,
            flags=[IMAGERY_GAPS] * drawing.has_gaps,
            footprint=to_wkb(footprint),
            colouring=colouring,
        )

    skipped: dict[Skipped, list[str]] = {"empty": [], "underground": []}
    unsaved: list[Image] = []
    changed = Counter[str]()

    def save() -> None:
        batch, unsaved[:] = unsaved[:], []
        if batch:
            changed.update(recorder.store(batch))
            drawn.add(batch)

    due = time.monotonic() + _SAVE_EVERY_S
    try:
        with closing(_in_turn(capture, views)) as results:
            for view, result in zip(views, track(results, "Rendering", len(views)), strict=True):
                if isinstance(result, str):
                    skipped[result].append(view.view_id)
                else:
                    unsaved.append(result)
                if (start := time.monotonic()) > due:
                    save()
                    # A save rewrites the table of images, so a large dataset is saved less often.
                    due = time.monotonic() + max(_SAVE_EVERY_S, 30 * (time.monotonic() - start))
    finally:
        save()

    empty, underground = sorted(skipped["empty"]), sorted(skipped["underground"])
    if len(empty) + len(underground) == len(planned.views):
        raise _nothing_drawn(plan, views, renderer, len(underground))
    _warn_of_skipped(empty, f"in which less than {min_coverage:.0%} has both imagery and terrain")
    _warn_of_skipped(underground, "whose cameras are inside a hill (give them less tilt or more range)")
    return Rendered(
        dataset=recorder.root,
        views=len(planned.views),
        rendered=changed.total(),
        recaptured=changed["recaptured"],
        existing=len(planned.views) - changed.total() - len(empty) - len(underground),
        skipped=len(empty) + len(underground),
        empty=empty,
        underground=underground,
    )
