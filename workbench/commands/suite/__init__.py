"""Many targets on many runtimes: `workbench suite`, and the tests that pytest collects."""
