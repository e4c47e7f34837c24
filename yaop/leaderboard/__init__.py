"""Leaderboards that live in a folder of a repository, and take submissions by pull request.

`boards` makes and reads a board, whose files of labels are defined in `board_labels`. `board_truth` holds what
submissions are scored against, from a board or from its dataset. `submitting` writes a submission, `submissions` reads
one, and `submission_scores` scores it. `verifying` recomputes every score, with `changes` to check a pull request and
`untrusted_files` to read strangers' files safely. `lookalikes` finds repeated names and copied boxes, for `verifying`
and for `entry_checks`, which checks a new submission against its board. `site` builds the web pages.

A board ranks by boxes or by outlines, and `board_masks` has the form in which outlines are stored.

The keeper is whoever has the complete dataset. A board may hold its labels back, and then lists its images under held
ids (see `yaop.dataset.releases.held_ids`), which `held_id_cache` remembers for the keeper.
"""
