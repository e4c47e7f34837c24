"""Matching boxes to ground truth and computing metrics, as pure functions on arrays.

`ranking.py` orders the boxes and finds their overlaps (`box_pairs.py`, or `mask_pairs.py` for outlines), and
`matcher.py` matches them. `verdicts.py` and `precision_recall.py` give yaop's own figures, `coco_figures.py` gives
COCO's, and `mistakes.py` sorts the errors. `area_figures.py` judges the union of outlines, from `covered_pixels.py`.
`bootstrap.py` and `paired.py` give intervals and tests by reweighting the matches (`resampling.py`, `weighted_ap.py`).
Reading files and writing reports belong to `yaop.evaluation`.
"""
