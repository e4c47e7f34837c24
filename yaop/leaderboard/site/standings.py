"""Put a board's models in order, find those that the paired test cannot tell apart, and compute their gains."""

from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from yaop.evaluation.comparing import all_differences
from yaop.leaderboard.submission_scores import Figures
from yaop.leaderboard.submissions import Submission
from yaop.leaderboard.verifying import JudgedBoard
from yaop.metrics.paired import Difference

RANKED_BY = "ap_mean"


@dataclass(eq=False)
class Standing:
    """One model on a board. It is ranked and compared only if it is verified and did not train on the scored ground."""

    folder: Path
    submission: Submission
    figures: Figures | None
    """The recomputed scores if `verified`, and otherwise those that the submission records, if any."""
    verified: bool
    same_boxes_as: list[str]
    is_reference: bool
    place: int | None = None
    """One more than the number of ranked models with a higher mean AP. The pages show this."""
    rank: int | None = None
    """One more than the number of models that are significantly better. It is only in the downloads."""
    gain: Difference | None = None
    against: list[tuple["Standing", Difference]] = field(default_factory=list)
    """Each other ranked model, best first, with this model's mean AP minus that model's."""

    @property
    def is_ranked(self) -> bool:
        """Whether the model can be compared with the others."""
        return self.verified and not self.submission.card.overlapping_images

    @property
    def tied_with(self) -> list["Standing"]:
        """The models whose mean AP does not differ significantly. They need not be tied with each other."""
        return [other for other, test in self.against if not test.significant]

    @property
    def tied_places(self) -> str:
        """The places of those models, as in "#1, #3 to #5"."""
        places, runs = sorted({other.place for other in self.tied_with if other.place}), []
        for _, pairs in groupby(enumerate(places), lambda pair: pair[1] - pair[0]):
            run = [f"#{place}" for _, place in pairs]
            runs += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
        return ", ".join(runs)


def standings(judged: JudgedBoard) -> list[Standing]:
    """Return the ranked models, best first, and then the others."""
    rows = []
    for verdict in judged.verdicts:
        submission = judged.accepted[verdict.folder]
        figures, verified = verdict.scores or submission.recorded, verdict.scores is not None
        is_reference = submission.card.name.casefold() == judged.board.reference.casefold()
        rows.append(Standing(verdict.folder, submission, figures, verified, verdict.same_boxes_as, is_reference))
    rows.sort(key=lambda row: (not row.is_ranked, -row.figures.headline[RANKED_BY] if row.figures else 2))
    ranked = [row for row in rows if row.is_ranked]
    if len(ranked) > 1 and judged.pinned.truth:
        tests = all_differences(
            judged.pinned.truth, [row.submission.predictions for row in ranked], shapes=judged.board.pin.shapes
        )
        for (one, other), differences in tests.items():
            ranked[one].against.append((ranked[other], differences[RANKED_BY]))
    for row in ranked:
        row.place = 1 + sum(test.difference < 0 for _, test in row.against)
        row.rank = 1 + sum(test.significant and test.difference < 0 for _, test in row.against)
        row.gain = next((test for other, test in row.against if other.is_reference), None)
    return rows
