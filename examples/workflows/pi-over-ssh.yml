# Needs a self-hosted runner that has Python 3.11 or newer, and on which `ssh pi` logs in
# without a prompt. Pull requests do not start it: they would run anyone's code beside your board.
name: Models on a Raspberry Pi
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read
concurrency: raspberry-pi

jobs:
  suite:
    runs-on: self-hosted
    timeout-minutes: 60
    env:
      WORKBENCH_SOURCE: ${{ vars.WORKBENCH_SOURCE }}
    steps:
      - uses: actions/checkout@v4
      - name: Install the workbench, and LiteRT on the board
        run: |
          python3 -m venv .venv
          .venv/bin/pip install "$WORKBENCH_SOURCE"
          .venv/bin/workbench setup ssh:pi
      - name: Judge the models
        run: >
          .venv/bin/workbench suite models
          --runtime litert@ssh:pi --runtime litert-builtin@ssh:pi
          --junit build/junit.xml --markdown build/summary.md
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('build/summary.md') != '' }}
        run: cat build/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: junit
          path: build/junit.xml
