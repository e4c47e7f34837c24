"""The results that `run_survey` returns. Their field names are the keys of `survey.json`."""

from dataclasses import dataclass, field
from pathlib import Path

from yaop.errors import counted
from yaop.survey.area_scores import AreaAssessment, AreaScores
from yaop.survey.blocks import Hole
from yaop.survey.inventory_matching import MatchScores
from yaop.survey.monitoring import NOTICE
from yaop.survey.survey_findings import SurveyFinding


@dataclass(frozen=True)
class ViewCountScores:
    """The scores when only the first `views_per_cell` views of each cell are fused. `added` names the last one."""

    views_per_cell: int
    added: str
    tally: MatchScores
    best_min_score: float | None


@dataclass(frozen=True)
class Assessment:
    """A survey's scores against an inventory."""

    mapped_km2: float
    sites: int
    """The number of the inventory's sites on ground that was mapped and surveyed, and not used in training."""
    by_envelope: MatchScores
    by_any_overlap: MatchScores
    by_area: AreaAssessment | None
    """This is None if the inventory has only points or lines."""
    best_min_score: float | None
    """The threshold with the best F1 here, for use in other areas. Only the reported findings are considered."""
    gains: list[ViewCountScores]

    @property
    def rows(self) -> list[list[str]]:
        """The scores as a table, whose first row is the header."""

        def row(name: str, tally: MatchScores) -> list[str]:
            rates = (
                f"{getattr(tally, key):.2f} ({low:.2f}–{high:.2f})" for key, (low, high) in tally.intervals.items()
            )
            return [name, f"{tally.tp:,}", *rates, f"{tally.f1:.2f}", f"{tally.false_alarms_per_km2:.2f}"]

        return [
            ["Matching", f"Found of {self.sites:,}", "Precision", "Recall", "F1", "False alarms per km²"],
            row("bounding boxes at IoU 0.5", self.by_envelope),
            *(
                row(f"{counted(gain.views_per_cell, 'view')} per cell (+ {gain.added})", gain.tally)
                for gain in self.gains
            ),
            row("any overlap", self.by_any_overlap),
        ]


@dataclass(frozen=True)
class UnscoredGround:
    """The sites and ground that the scores against an inventory leave out."""

    seen_sites: int
    seen_km2: float
    """`seen_sites` and `seen_km2` are the sites and the mapped area that the model was trained or validated on."""
    outside_sites: int
    """The number of sites on ground that was not mapped, was not surveyed or has no data."""
    no_score: str | None
    """The reason why there are no scores, or None if there are."""

    @property
    def sentences(self) -> list[str]:
        """An explanation for the user of what was left out."""
        sentences = {
            f"The scores leave out {self.seen_km2:,.2f} km² and {counted(self.seen_sites, 'mapped landslide')} "
            "on which the model was trained or validated.": self.seen_km2 or self.seen_sites,
            f"The scores leave out {counted(self.outside_sites, 'site')} of the inventory outside the mapped and "
            "surveyed area.": self.outside_sites,
            f"There is no score, because {self.no_score}": self.no_score,
        }
        return [sentence for sentence, applies in sentences.items() if applies]


@dataclass(frozen=True, kw_only=True)
class Survey:
    """A finished survey. The scores are None if there was no inventory, or if `left_out.no_score` gives a reason."""

    folder: Path
    model: str
    fusion: str
    min_score: float
    synthetic: bool
    views: int
    skipped_views: int
    """The planned views that showed no ground, had the camera underground, or were flagged as bad frames."""
    blocks: int
    resumed_blocks: int
    holes: list[Hole]
    area_km2: float
    """The surveyed area, without the holes and the ground that has no data."""
    landslides: int
    precision: float | None
    recall: float | None
    false_alarms_per_km2: float | None
    area: AreaScores | None
    assessment: Assessment | None
    left_out: UnscoredGround | None
    new_sites: int | None
    notice: str = NOTICE
    findings: list[SurveyFinding] = field(repr=False)

    @property
    def summary(self) -> dict[str, object]:
        """Every field except `findings`, as `--json` prints them."""
        return {name: value for name, value in vars(self).items() if name != "findings"}

    @property
    def headline(self) -> str:
        return (
            f"{counted(self.landslides, 'suspected landslide')} on {self.area_km2:,.2f} km² of "
            f"{'synthetic ' * self.synthetic}ground, from {counted(self.views, 'view')}, "
            f"at a confidence of {self.min_score:.2f} or more."
        )
