"""The whole shipped library through `suite`. The oracles are LiteRT, and junitparser."""

import pytest
from junitparser import JUnitXml

from tests.support.runtimes import need_runtime
from tests.support.suites import suite
from workbench.inputs.library import SHIPPED
from workbench.inputs.scenario import LITERT_PATHS


@pytest.mark.slow
@pytest.mark.parametrize("place", ["", "@qemu:pi4"], ids=["here", "pi4"])
def test_every_shipped_recipe_passes_on_each_litert_path(place, tmp_path):
    runtimes = [need_runtime(path + place) for path in LITERT_PATHS]
    names = [recipe.parent.name for recipe in SHIPPED.glob("*/test.recipe")]

    done = suite(tmp_path, *(f"--runtime={name}" for name in runtimes), "--junit", "junit.xml")

    suites = list(JUnitXml.fromfile(str(tmp_path / "junit.xml")))
    assert {each.name for each in suites} == {f"{n}.{r}" for n in names for r in runtimes}
    assert all(each.tests and all(case.is_passed for case in each) for each in suites)
    machines = {run["machine"] for report in done.report["reports"] for run in report["runs"]}
    assert not place or machines == {"aarch64"}
    lines = done.stdout.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
