"""Surveys with the models of `benchmarks.survey_models`: `python -m benchmarks.survey_runs WORK [NAME...]`.

Every threshold is chosen on other ground than the figures come from. Times are CPU seconds of all threads.
"""

import time
from pathlib import Path

import numpy as np

from benchmarks.speed.timing import arguments, table
from benchmarks.survey_models import RANGE_M, iburi_area, iburi_bounds, landscape
from yaop.detectors.loading import load_detector
from yaop.formats.inventory.areas import read_area
from yaop.formats.inventory.sites import read_sites, shape_of
from yaop.survey.judging import Judge
from yaop.survey.results import Assessment
from yaop.survey.run import run_survey

_LOW = 0.05


def timed(work):
    """The result, and the CPU seconds that it took."""
    start = time.process_time()
    return work(), time.process_time() - start


def _tuned_survey(work: Path, name: str, val: dict, test: dict) -> float:
    """Print the survey of `test` at the threshold that is best on `val`, and return that."""
    model, options = work / f"{name}-model", {"range_m": RANGE_M[name], "restart": True}
    threshold = run_survey(model, work / f"{name}-val", min_score=_LOW, **options | val).assessment.best_min_score
    options |= {"min_score": threshold}
    unscored = {key: value for key, value in test.items() if key not in ("inventory", "where")}
    survey, seconds = timed(lambda: run_survey(model, work / f"{name}-test", **options | unscored))
    _, after_blocks = timed(lambda: run_survey(model, survey.folder, **options | unscored | {"restart": False}))
    survey = run_survey(model, survey.folder, **options | test | {"restart": False})
    header, *rows = survey.assessment.rows
    print(f"\n{name}: {survey.headline}\n{seconds:.2f} s, of which {after_blocks:.2f} s are outside the blocks.")
    print(table(header, rows))
    return threshold


def iburi(work: Path, data: Path) -> None:
    from benchmarks.survey_sahi import sliced

    imagery, inventory = data / "iburi/ortho.tif", data / "iburi/landslides.gpkg"
    shared = {"imagery": imagery, "inventory": inventory, "where": "kind=scar"}
    _tuned_survey(work, "iburi", *({"area": iburi_area(work, part)} | shared for part in ("val", "test")))

    sites, detector = list(map(shape_of, read_sites(inventory, where="kind=scar"))), load_detector(work / "iburi-model")
    val, test = (Judge(sites, read_area(iburi_area(work, part))) for part in ("val", "test"))

    def val_f1(threshold):
        return val.tally(val.verdicts(sliced(detector, imagery, iburi_bounds("val"), threshold))).f1

    # SAHI merges boxes after the threshold, so each one needs a run of its own.
    threshold = max(np.arange(0.1, 0.41, 0.05), key=val_f1)
    found, seconds = timed(
        lambda: sliced(load_detector(work / "iburi-model"), imagery, iburi_bounds("test"), threshold)
    )
    tallies = (test.tally(test.verdicts(found, any_overlap=loose)) for loose in (False, True))
    header, *rows = Assessment(test.area_km2, int(test.counted.sum()), *tallies, None, []).rows
    print(f"\nSAHI from a confidence of {threshold:.2f}: {seconds:.2f} s.\n{table(header, rows)}")


def synthetic(work: Path, data: Path) -> None:
    lands = (landscape(work, part) for part in ("val", "test"))
    _tuned_survey(work, "synthetic", *({"imagery": x.imagery, "dem": x.dem, "inventory": x.landslides} for x in lands))


def jinsha(work: Path, data: Path) -> None:
    """There is no third set, so the threshold comes from the training ground."""
    files = {"imagery": "ortho.tif", "dem": "dsm.tif", "inventory": "landslides.gpkg"}
    sets = ({key: data / name / file for key, file in files.items()} for name in ("jinsha_a", "jinsha_b"))
    _tuned_survey(work, "jinsha", *sets)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="*", default=list(RANGE_M))
    options = parser.parse_args()
    for name in options.names:
        {"iburi": iburi, "synthetic": synthetic, "jinsha": jinsha}[name](options.work, options.data)
