"""Score, compare and fuse detectors' predictions.

The commands are in `score`, `comparing` and `fuse_predictions`. `inputs` loads their ground truth, and gets predictions
from `prediction_sources`, which uses `adapters` for boxes in memory and `held_predictions` for a release with a held
test split. `fair_images` and `coverage` decide which images are scored, and `thresholds` and `tuning` choose confidence
thresholds. `judgement` runs the matcher of `yaop.metrics`, on masks from `outline_checks` if outlines are scored, and
`crosscheck` repeats its COCO figures with pycocotools. The results are defined in `score_results`, added to by
`breakdowns` and `caveats`, and shown by `score_tables`, `score_report` and `gallery`.
"""
