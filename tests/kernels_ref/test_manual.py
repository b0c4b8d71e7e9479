from kernels_ref.manual import page
from kernels_ref.registry import kernels
from tests.support import judging
from tests.support.needs import ROOT
from workbench.inputs.library import SHIPPED
from workbench.runtimes.reference import executor_for


def test_the_operators_page_is_current():
    assert (ROOT / "docs/reference/operators.md").read_text("utf-8") == page()


def test_the_library_covers_every_quantized_operator_with_rules_and_uses_only_declared_ones():
    shown = set()
    for recipe in SHIPPED.glob("*/test.recipe"):
        work = judging.workload(recipe, samples=1)
        executor = executor_for(work.job)
        trace = executor.begin(work.samples.read(0, 1), 1)
        for step in executor.steps:
            shown.add(step.op.code)
            for outcome in executor.advance(step, trace, 1).values():
                assert {*outcome.rules} <= {"double", *step.kernel.rules}, (recipe, step.op.code)
    rounding = {code for code, group in kernels().items() if any(k.rules for k in group)}
    rounding -= {code for code in rounding if code.startswith("CUSTOM:") or code == "L2_POOL_2D"}
    assert rounding - shown == set()
