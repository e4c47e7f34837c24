"""`run_survey`, which maps the suspected landslides of a region from its imagery."""

import os
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

import shapely

from yaop.dataset.editing import writable_root
from yaop.detectors.loading import ModelRef
from yaop.detectors.model_location import locate_model
from yaop.detectors.training_record import training_record_of
from yaop.errors import InputError, counted
from yaop.formats.inventory.areas import AreaRef, read_area, read_mapped
from yaop.formats.inventory.site_rows import read_sites, shape_of
from yaop.formats.rasters.elevation import Dem
from yaop.formats.rasters.raster_file import closing_rasters
from yaop.geometry.ground_area import area_m2
from yaop.progress import log
from yaop.records.rows import Material
from yaop.survey.block_results import join_results, store_results
from yaop.survey.block_search import Searcher
from yaop.survey.blocks import split_into_blocks
from yaop.survey.candidates import FUSIONS, Fusion, fuse_on_ground
from yaop.survey.dask_cluster import search_on_cluster
from yaop.survey.evidence import Candidate, Evidence
from yaop.survey.finding_pictures import MAX_PICTURES
from yaop.survey.gis_files import write_files
from yaop.survey.input_digests import digest, input_digests, same_imagery
from yaop.survey.inventory_matching import InventoryMatcher
from yaop.survey.inventory_scores import assess, unscored_ground
from yaop.survey.job import SurveyJob, absolute_place
from yaop.survey.journal import open_journal
from yaop.survey.map_page import write_map
from yaop.survey.new_sites import add_as_sites
from yaop.survey.survey_findings import describe_candidates
from yaop.survey.survey_results import Survey
from yaop.survey.trimming import on_data
from yaop.survey.view_layout import CameraOptions, lay_out
from yaop.survey.view_sources import open_views

PathLike = str | os.PathLike[str]

_THRESHOLD_FRACTION = 0.6
"""With boxes, the survey's threshold is this fraction of the model's, because views that miss lower a mean.

Outlines are fused by a median, which needs no such allowance.
"""


def _require_choices(min_score: float | None, fusion: str, material: str | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"--min-score is {min_score}, but must be from 0 to 1.")
    if fusion not in FUSIONS:
        raise InputError(f'--fusion is "{fusion}", but must be {" or ".join(FUSIONS)}.')
    if material not in (None, *get_args(Material)):
        raise InputError(f'--material is "{material}", but must be soil or rock.')


def _threshold(min_score: float | None, fusion: Fusion, searcher: Searcher, evidence: Evidence) -> float:
    outlined = evidence.boxes.has_outline.any()
    lowest = searcher.min_outline_score if outlined else searcher.min_box_score
    if (asked := searcher.min_score if min_score is None else min_score) < lowest:
        log.warning(
            f"the threshold is {asked:g}, but boxes below {lowest:g} are always dropped. "
            "A --min-score below that adds nothing."
        )
    if min_score is not None:
        return min_score
    by_mean = fusion == "ground" and not outlined
    return round(searcher.min_score * _THRESHOLD_FRACTION, 4) if by_mean else searcher.min_score


@closing_rasters()
def run_survey(
    model: ModelRef,
    output: PathLike,
    *,
    imagery: PathLike,
    dem: Dem = None,
    area: AreaRef | None = None,
    views: str | Collection[str] | None = None,
    range_m: float | None = None,
    size: str | Sequence[int] | None = None,
    fov_deg: float | None = None,
    overlap: float | None = None,
    min_score: float | None = None,
    fusion: Fusion = "ground",
    material: Material | None = None,
    inventory: PathLike | None = None,
    mapped: AreaRef | None = None,
    crs: str | None = None,
    layer: str | None = None,
    where: str | None = None,
    encoding: str | None = None,
    position: str | None = None,
    into: PathLike | None = None,
    bands: str | None = None,
    stretch: str | None = None,
    shading: float | None = None,
    cluster: str | None = None,
    device: str = "auto",
    restart: bool = False,
) -> Survey:
    """Look for landslides in `imagery`, a raster or a dataset of captured frames, and write a map into `output`.

    The camera options are those of `plan_views`. `bands`, `stretch` and `shading` default to those of the model's
    training images. With an `inventory`, the findings are scored against it, except where the model was trained.
    `mapped` is the area where the inventory is complete. `crs`, `layer`, `where`, `encoding` and `position` say how
    to read the inventory. With `into`, the findings are added to that dataset as unverified sites.

    Call it again to resume. The stored detections are also reused if only the threshold, fusion or inventory changes.
    Blocks that failed are listed in the result's `holes`.
    """
    _require_choices(min_score, fusion, material)
    if inventory is None and any(option is not None for option in (mapped, crs, layer, where, encoding, position)):
        raise InputError("--mapped, --crs, --layer, --where, --encoding and --position need an --inventory. Add one.")
    sites = (
        None
        if inventory is None
        else read_sites(inventory, crs=crs, layer=layer, where=where, encoding=encoding, position=position)
    )
    mapped_area = None if mapped is None else read_mapped(mapped, crs)
    if into is not None and writable_root(into, create=True).resolve() == Path(output).resolve():
        raise InputError("--into and --output are the same folder. Give the survey a folder of its own.")
    terrain = None if dem is None else absolute_place(dem)
    model = locate_model(model).absolute_name if isinstance(model, str | os.PathLike) else model
    job = SurveyJob(model, absolute_place(imagery), terrain, bands, stretch, shading, device)
    source = open_views(job)
    cameras = CameraOptions(views, range_m, size, fov_deg, overlap)
    region, planned = lay_out(job, source, None if area is None else read_area(area), cameras)
    blocks, searcher = split_into_blocks(region, planned), Searcher(job, source)
    inputs = input_digests(job, searcher, blocks)

    with open_journal(Path(output), inputs, partial(same_imagery, source, blocks), restart=restart) as journal:
        to_do = [block for block in blocks if block.name not in journal.results]
        if len(to_do) < len(blocks):
            log.info(f"Resuming, with {len(blocks) - len(to_do):,} of {counted(len(blocks), 'block')} already done.")
        outcomes = searcher.search_all(to_do)
        if cluster and to_do:
            outcomes = search_on_cluster(cluster, job, digest([inputs, device]), to_do)
        holes = store_results(outcomes, len(to_do), journal)
        results = join_results(journal, blocks, source.surface, region, holes)
        evidence = results.evidence
        if holes and not evidence.views:
            raise InputError(f"no block could be surveyed, so there is no map. The first error was: {holes[0].reason}")
        if not evidence.views:
            raise InputError(f"{job.imagery} covers none of the ground that the views show. Check --area and --range.")

        # A landslide in a hole is still reported if the views of a neighbouring block show it.
        wanted = shapely.union_all([results.ground, *(shapely.box(*hole.bounds) & region for hole in holes)])
        shapely.prepare(wanted)
        threshold = _threshold(min_score, fusion, searcher, evidence)

        def fuse(seen: Evidence) -> list[Candidate]:
            trim = partial(on_data, results=results, source=source)
            fused = fuse_on_ground(seen, threshold, trim) if fusion == "ground" else FUSIONS[fusion](seen, threshold)
            return [each for each in fused if wanted.intersects(each.outline)]

        found = fuse(evidence)
        left_out = assessment = scores = scored = None
        if sites is not None:
            seen = training_record_of(searcher.detector).ground(source.synthetic)
            scored_ground = results.ground if mapped_area is None else results.ground & mapped_area
            matcher = InventoryMatcher(list(map(shape_of, sites)), scored_ground, seen)
            left_out = unscored_ground(matcher, mapped_given=mapped is not None)
            for sentence in left_out.sentences:
                log.warning(sentence[0].lower() + sentence[1:])
            if not left_out.no_score:
                assessment, matches = assess(matcher, found, evidence, fuse, threshold)
                scores, scored = assessment.by_envelope, (matcher, matches)
        # A finding that enters a dataset needs its picture for the field sheet.
        pictured = MAX_PICTURES if into is None else None
        findings = describe_candidates(found, evidence, source, searcher.detector, material, pictured)
        survey = Survey(
            folder=Path(output),
            model=searcher.detector.name,
            fusion=fusion,
            min_score=threshold,
            synthetic=source.synthetic,
            views=len(evidence.views),
            skipped_views=results.skipped_views,
            blocks=len(blocks),
            resumed_blocks=len(blocks) - len(to_do),
            holes=holes,
            area_km2=area_m2(results.ground) / 1e6,
            landslides=len(findings),
            precision=scores.precision if scores else None,
            recall=scores.recall if scores else None,
            false_alarms_per_km2=scores.false_alarms_per_km2 if scores else None,
            area=assessment.by_area.scores if assessment and assessment.by_area else None,
            assessment=assessment,
            left_out=left_out,
            new_sites=None if into is None else add_as_sites(into, findings, credit=source.credit),
            findings=findings,
        )
        write_files(survey, results.ground)
        write_map(survey, results, region, source.credit, scored, into)
    return survey
