# Needs a self-hosted runner that has Python 3.11 or newer, adb, and the device
# attached and authorized. The repository variable ANDROID_SERIAL names the device, and
# BENCHMARK_MODEL is the path on the runner of a benchmark_model that was built for it.
# Pull requests do not start it: they would run anyone's code beside your device.
name: Models on an Android device
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read
concurrency: android-device

jobs:
  suite:
    runs-on: self-hosted
    timeout-minutes: 60
    env:
      WORKBENCH_SOURCE: ${{ vars.WORKBENCH_SOURCE }}
      WORKBENCH_BENCHMARK_MODEL: ${{ vars.BENCHMARK_MODEL }}
      SERIAL: ${{ vars.ANDROID_SERIAL }}
    steps:
      - uses: actions/checkout@v4
      - name: Install the workbench
        run: |
          python3 -m venv .venv
          .venv/bin/pip install "$WORKBENCH_SOURCE"
      - name: Judge the models
        run: >
          .venv/bin/workbench suite models
          --runtime "nnapi@adb:$SERIAL" --runtime "gpu@adb:$SERIAL" --tolerance android
          --junit build/junit.xml --markdown build/summary.md
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('build/summary.md') != '' }}
        run: cat build/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: junit
          path: build/junit.xml
