"""The QA pass, which looks for faults in a dataset and ranks them.

`run_qa` calls the checks and returns a `qa_report`. Each check takes a `scope`, the images to check, and yields
`findings`. The checks are in the files named `*_checks`, in `empty_views`, `centre_bias` and `agreement`.
`error_odds` has the statistics behind `prediction_checks`, and `qa_page` writes the HTML report.

`decisions` records what people decide about findings and applies fixes. `stored_decisions` matches those decisions to a
new run, and `last_run` caches the latest findings for the App and for fixes.
"""
