"""The outline assistant, which turns a box or some clicks in a picture into an outline.

`assistant` is the way in, and has the ellipse that is used without the models extra. `sam` runs SAM 2.1, `crops`
chooses the part of the picture that it sees, and `mask_cleaning` turns its output into an outline. Nothing here reads
or changes a dataset: `labelling/outline_proposals.py` does that.
"""
