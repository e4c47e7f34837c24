"""A survey's figures against an inventory, and what each added view gains."""

from collections.abc import Callable

import numpy as np

from yaop.survey.evidence import Evidence
from yaop.survey.fusing import Candidate
from yaop.survey.judging import Judge, Tally, Verdicts
from yaop.survey.results import Assessment, Gain

_MOST_ATTITUDES = 8
"""More than this, and the views are no grid's."""


def assess(
    judge: Judge, found: list[Candidate], evidence: Evidence, fuse: Callable[[Evidence], list[Candidate]]
) -> tuple[Assessment, Verdicts]:
    """`fuse` made `found` of all the evidence, and is run again on the first view of each cell, the first two..."""

    def judged(candidates: list[Candidate]) -> tuple[Verdicts, Tally, float | None]:
        verdicts = judge.verdicts([each.outline for each in candidates])
        confidences = np.array([each.confidence for each in candidates])
        return verdicts, judge.tally(verdicts), judge.best_min_score(verdicts, confidences)

    verdicts, tally, best_min_score = of_all = judged(found)
    # Views from other sides come before a second tilt from the same side.
    own = [(view.tilt, view.heading) for view in evidence.views]
    attitudes, gains = sorted(set(own)), []
    for count, (tilt, heading) in enumerate(attitudes if 1 < len(attitudes) <= _MOST_ATTITUDES else [], 1):
        chosen = np.array([attitude <= (tilt, heading) for attitude in own])
        of_these = of_all if chosen.all() else judged(fuse(evidence.only(chosen)))
        gains.append(Gain(count, f"heading {heading:g}, tilt {tilt:g}", *of_these[1:]))
    assessment = Assessment(
        mapped_km2=judge.area_km2,
        sites=int(judge.counted.sum()),
        by_envelope=tally,
        by_any_overlap=judge.tally(judge.verdicts([each.outline for each in found], any_overlap=True)),
        best_min_score=best_min_score,
        gains=gains,
    )
    return assessment, verdicts
