# The same scripts that a contributor runs. They make .venv from scripts/pins.txt.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: ${{ matrix.command }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        command:
          - scripts/test
          - scripts/lint
          - scripts/docs
          # Slurm's tests need root and a cluster of their own: see .ci/run.
          - scripts/test -m slow --numprocesses=2 --ignore=tests/lab/sweeps/test_slurm.py
    env:
      PIP_NO_CACHE_DIR: "1"  # PyTorch takes several GB, and a runner's disk is small
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the docs of the last release are tested from the history
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install LaTeX, without which the tables' tests skip
        if: startsWith(matrix.command, 'scripts/test')
        run: sudo apt-get update && sudo apt-get install -y --no-install-recommends texlive-latex-recommended
      - run: ${{ matrix.command }}
      - if: matrix.command == 'scripts/docs'
        uses: actions/upload-artifact@v4
        with:
          name: site
          path: site
