# Verifies pull requests that touch the leaderboard, and publishes its site from main.
# docs/leaderboard.md lists the settings that it needs.
name: Leaderboard

on:
  pull_request:
    paths: ["leaderboard/**", ".github/workflows/leaderboard.yml"]
  push:
    branches: [main]
    paths: ["leaderboard/**", "yaop/**", ".github/workflows/leaderboard.yml"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # No secret reaches this job. yaop comes from the commit before the change, and the change is only read as data.
  verify:
    if: github.event_name != 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha || github.event.before }}
          path: base
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          path: proposed
          sparse-checkout: leaderboard
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -c base/constraints.txt ./base
      - run: yaop leaderboard verify proposed/leaderboard --base base/leaderboard

  # A pull request can edit this file and so skip its own check, but main is checked again once it is merged.
  # To publish a change that you made on purpose to a board or a submission, run the workflow by hand.
  build:
    needs: verify
    if: >-
      !cancelled() && github.event_name != 'pull_request' && github.ref == 'refs/heads/main' &&
      (needs.verify.result == 'success' || github.event_name == 'workflow_dispatch')
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: leaderboard
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -c constraints.txt ".[hub]"
      - name: Verify and build
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          TRUTH: ${{ vars.LEADERBOARD_TRUTH }}
        run: |
          truths=()
          for release in $TRUTH; do truths+=(--truth "$release"); done
          yaop leaderboard build leaderboard -o site "${truths[@]}"
      - name: Upload to the Space
        if: vars.LEADERBOARD_SPACE != ''
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          SPACE: ${{ vars.LEADERBOARD_SPACE }}
        run: hf upload "$SPACE" site . --repo-type space --delete "boards/*"
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site

  deploy:
    needs: build
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4
