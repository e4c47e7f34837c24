# Runs the tests on Linux, Windows and macOS, with the oldest and the newest Python that yaop supports.
# This workflow is checked with actionlint, but has not run yet.
name: Tests

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      # Users have no compiler, so a pin that has no wheel must fail here. The three exceptions build without one.
      - run: |
          python -m pip install --only-binary=:all: --no-binary=glob2,pymongo${{ runner.os == 'Linux' && ',fiftyone-db' || '' }} \
            -c constraints.txt -e ".[test]"
      - run: python -m pytest -m "" -n auto --ignore tests/curation/labelling
      # The other labelling tests need POSIX signals or Chromium, and run in .ci/run or with `pytest -m slow`.
      - run: python -m pytest tests/curation/labelling/test_database.py
        if: ${{ !cancelled() }}
