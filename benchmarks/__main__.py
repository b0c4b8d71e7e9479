"""`make bench`: prints the table of docs/performance.md, and exits 1 if a target is missed."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.targets import GROUPS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=GROUPS, help="a group of measurements")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    default = Path(__file__).parents[2] / "shared" / "corpus"
    models = Path(os.environ.get("WORKBENCH_CORPUS", default)).resolve() / "models"
    if not models.is_dir() and set(options.only or GROUPS) - {"start", "blocks", "memory"}:
        parser.error(f"{models} is missing. Set WORKBENCH_CORPUS; see docs/architecture.md.")
    print("| work | measured | against | result | target |\n| --- | --- | --- | --- | --- |")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(models, Path(folder), max(options.repeats, 1))
        for row in (row for name in options.only or GROUPS for row in GROUPS[name](bench)):
            result = f"{row.value:.{2 if row.unit == '×' else 0}f}{row.unit}"
            target = f"{'≥' if row.at_least else '≤'} {row.limit:g}{row.unit}"
            cells = (
                row.work,
                row.measured,
                row.baseline,
                result,
                target + ", missed" * (not row.holds),
            )
            print(f"| {' | '.join(cells)} |", flush=True)
            missed |= not row.holds
    return int(missed)


sys.exit(main())
