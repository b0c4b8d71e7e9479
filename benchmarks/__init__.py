"""Speed and memory, as ratios between whole processes measured in one run."""
