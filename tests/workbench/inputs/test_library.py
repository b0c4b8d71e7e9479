"""The shipped recipes are the kernels' tests. The oracle is LiteRT, on each of its paths."""

import pytest

from tests.support import judging
from workbench.inputs.library import SHIPPED, summary

RECIPES = sorted(SHIPPED.glob("*/test.recipe"))


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.parent.name)
def test_every_bit_of_a_shipped_recipe_is_explained_on_litert(recipe):
    report = judging.report(recipe)

    assert [run.message for run in report.failed_runs] == []
    assert [(run.runtime, row.op, row.verdict) for run, row in report.findings()] == []
    for run in report.runs:
        assert [
            row.op for row in run.produced if row.verdict == "within" and not row.is_float
        ] == []
    assert [text for text in report.warnings if "larger than one step" not in text] == []
    assert summary(recipe)
