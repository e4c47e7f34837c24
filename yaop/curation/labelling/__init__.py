"""Labelling in the FiftyOne App, on a working copy that is merged back into the dataset.

Start at `session`, which runs `yaop label`. It opens a database (`database`, `mongod`, `watchdog`,
`database_migration`), syncs the `working_copy`, and serves the App (`server`, `access`, `media`, `app_warnings`).

A sync turns the dataset's images into `snapshots`, stores those as FiftyOne's `documents`, and brings the user's edits
back through `edit_merging` and `outline_merging`. `polylines` converts outlines, `left_behind` names what cannot come
back, and `schema` declares the App's fields and saved views.

The App's buttons are `operators`, `outline_operator`, `site_operators` and `finding_operators`. Each extends
`operator_base`, learns what is `on_screen`, and fills one of the `forms`. They call `proposals`, `outline_proposals`,
`reviewing`, `site_editing` and `image_removal`, which also work without FiftyOne. Only `fiftyone_internals` uses
FiftyOne's private names. `proposal_model` trains on the labels so far, in the App through `background_training`.
"""
