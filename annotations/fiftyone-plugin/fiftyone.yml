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
  - read_samples
  - renew_opened
