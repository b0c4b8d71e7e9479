name: Models on an emulated Raspberry Pi 4
on: [push, pull_request]
permissions:
  contents: read

jobs:
  suite:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 30
    env:
      WORKBENCH_SOURCE: ${{ vars.WORKBENCH_SOURCE }}
    steps:
      - name: Install QEMU and Python
        run: |
          apt-get update
          apt-get install -y ca-certificates git python3-venv qemu-user-static
      - uses: actions/checkout@v4
      - name: Install the workbench and the board
        run: |
          python3 -m venv .venv
          .venv/bin/pip install "$WORKBENCH_SOURCE"
          .venv/bin/workbench setup qemu:pi4
      - name: Judge the models
        run: >
          .venv/bin/workbench suite models
          --runtime litert@qemu:pi4 --runtime litert-builtin@qemu:pi4
          --junit build/junit.xml --markdown build/summary.md
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('build/summary.md') != '' }}
        run: cat build/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: junit
          path: build/junit.xml
