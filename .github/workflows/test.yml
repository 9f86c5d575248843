# Checked with actionlint. It has not yet run on GitHub.
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  everything:
    name: Every check, with PostgreSQL (Python ${{ matrix.python }})
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.15"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: bash .ci/run

  owners:
    name: The owner's side (${{ matrix.os }}, ${{ matrix.libraries }} libraries)
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: windows-latest, libraries: pinned }
          - { os: macos-latest, libraries: pinned }
          - { os: ubuntu-latest, libraries: oldest }
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Make an environment
        run: |
          python -m venv .venv
          python -c "import glob, os; print(os.path.abspath(*glob.glob('.venv/bin') + glob.glob('.venv/Scripts')))" >>"$GITHUB_PATH"
      - if: matrix.libraries == 'pinned'
        run: python -m pip install --constraint .ci/constraints.txt --editable ".[dev]"
      - if: matrix.libraries == 'oldest'
        name: Install the lower bounds
        run: |
          sed -n 's/^    "\(.*\)>=\(.*\)",$/\1==\2/p' owner-only/pyproject.toml >"$RUNNER_TEMP/oldest.txt"
          python -m pip install --requirement "$RUNNER_TEMP/oldest.txt" --editable ".[dev]"
      - run: linkage-bench demo
      - run: python -m pytest tests/plumbing tests/data_owner/project tests/system/test_windows.py

  owner-only:
    name: Without the server's libraries (${{ matrix.os }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-15-intel, windows-latest]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install --prefer-binary ./owner-only
      - name: Draft a schema, and check a file
        run: |
          data-owner schema tests/releases/1/inputs/left.csv >"$RUNNER_TEMP/schema.toml"
          data-owner check tests/releases/1/inputs/left.csv --schema "$RUNNER_TEMP/schema.toml"
