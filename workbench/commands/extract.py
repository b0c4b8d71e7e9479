"""`workbench extract`: one operator, as small as it can be and still differ."""

from pathlib import Path

from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import TargetLike
from workbench.inputs.workload import prepare
from workbench.reduce.bundle import bundle_files, write_bundle
from workbench.reduce.extraction import Extraction, isolate
from workbench.runtimes.catalog import open_runtime
from workbench.support.files import whole_folder


def extract(
    target: TargetLike,
    operand: str,
    runtime: str,
    scenario: Scenario,
    folder: Path,
    *,
    sample: int | None,
    shrinks: bool,
    overwrite: bool,
    timeout: float,
) -> Extraction:
    with (
        open_runtime(runtime, timeout=timeout) as opened,
        whole_folder(folder, overwrite=overwrite, listing=bundle_files) as draft,
    ):
        workload = prepare(target, scenario, [opened])
        extraction = isolate(workload, operand, opened, sample=sample, shrinks=shrinks)
        write_bundle(extraction.evidence, draft)
    return extraction
