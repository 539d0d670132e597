name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # A Debian image, where .ci/run can install Chromium.
    container: python:3.11-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run

  # What starts and ends processes is all that differs between systems.
  systems:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install . pytest hypothesis
      - run: python -m pytest tests/tune/test_programs.py tests/objectives/program/test_scores.py -k "not windows"
      - run: bolab run objective=branin optimizer=gp_ei,random seeds=2 budget=8 jobs=2
      - run: bolab tune objective=examples/command.yaml budget=3 workers=2
