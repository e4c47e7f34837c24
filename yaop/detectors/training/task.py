"""What the parts of the trainer need to know about one run."""

from dataclasses import dataclass
from pathlib import Path

from yaop.detectors.model_folder import Job
from yaop.detectors.training.lessons import Lessons


@dataclass(frozen=True)
class TrainingTask:
    """A job, with the data, folder and device that this run uses for it."""

    job: Job
    lessons: Lessons
    folder: Path
    start: Path | None
    """The folder of the model to fine-tune."""
    device: str
    began: float
    """The time on `time.monotonic` from which the budget in minutes counts."""
    is_member: bool = False
    """Whether it trains a member of a fusion, whose held-back images must stay unseen until the fusion is tuned."""
