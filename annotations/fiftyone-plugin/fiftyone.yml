name: "@yaop/labelling"
type: plugin
version: 0.1.0
description: Visits, sites, proposals and QA findings for a dataset opened with `yaop label`
license: Apache-2.0
fiftyone:
  version: ">=1.22"
js_bundle: index.js
operators:
  - sync
  - record_visit
  - outline_site
  - settle_proposals
  - mark_reviewed
  - decide_finding
  - run_qa
  - remove_site
  - train_and_propose
  - undo_action
  - sync_in_header
  - settle_proposals_in_header
  - mark_reviewed_in_header
  - decide_finding_in_header
  - run_qa_in_header
  - train_and_propose_in_header
  - undo_action_in_header
  - read_samples
  - renew_opened
