"""A dataset on disk: its tables and images, its versions, and the ground truth that it gives.

- Storage: `store` reads a dataset, `editing` changes it, and `integrity` validates each change. `manifest`, `blobs` and
  `hashing` define the files and their hashes.
- Versions: `versions` commits and restores. `row_changes`, `differences` and `diff_page` compare. `info` and
  `checking` summarise and verify. `stored_outlines` gives all of them the state and the faults of each outline.
- Ground truth: `truth_selection` decides which labels count, from the `visits` and the `truth_rule`. `held_ground`
  finds what would reveal the test labels, and `observers` keeps people's names private.
- Sites: `sites` is the command `add-sites`, and the `site_*` files and `unmapped_ground` are its steps. `projection`
  and `terrains` relate places on the ground to pixels.
- Findings: `finding_review` stores decisions to keep or reject them, and `finding_truth` applies those to the truth.
- Other formats: the package `importing`, `exporting` and `truth_sources`.
- The packages `overlaps` and `splitting` make splits that share no ground, and `releases` publishes on the Hub.
"""
