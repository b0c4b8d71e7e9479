"""A bisection as text."""

from collections.abc import Iterator

from workbench.commands.bisection.result import Bisection, Stretch
from workbench.reports.layout import sentence
from workbench.support.text import count, shorten

_ALONE = {
    True: "It is also wrong as a model of its own.",
    False: "As a model of its own it is right, so suspect a fusion or an overlap in memory.",
}


def render(found: Bisection) -> Iterator[str]:
    label = "PASS" if found.passed else "NEXT" if found.status == "waiting" else "FAIL"
    yield from sentence(_conclusion(found), f"{label}  ")
    done = f"{count(found.runs, 'run')} of {count(found.samples, 'sample')} on {found.runtime}"
    yield from sentence(
        f"{found.model.name}: {count(found.operators, 'operator')}, {done}", "      "
    )
    if found.stretches:
        yield ""
    for stretch in found.stretches:
        yield from sentence(stretch.reason, f"  {_numbers(stretch):<10} {stretch.status:<10} ")


def _conclusion(found: Bisection) -> str:
    if found.status == "waiting":
        return (
            f"Run model.tflite in {found.next_folder} on the inputs beside it. Save what it gives "
            "there, as outputs.bin, outputs.npz or a folder outputs, and repeat this command."
        )
    if found.status == "sound":
        return "No operator is wrong on these samples."
    if culprit := found.culprit:
        before = found.stretches[: found.stretches.index(culprit)]
        doubt = any(stretch.status == "undecided" for stretch in before)
        which = "first operator that is clearly wrong" if doubt else "first wrong operator"
        where = f'{found.op_index} {found.op} -> "{shorten(culprit.operand or "", 32)}"'
        alone = "" if found.wrong_alone is None else _ALONE[found.wrong_alone]
        return f"The {which} is {where}. {alone}"
    if wrong := next((stretch for stretch in found.stretches if stretch.status == "wrong"), None):
        return f"One of the operators {_numbers(wrong)} is wrong. No cut between them was run."
    left = any(s.status == "undecided" and s.first < s.last for s in found.stretches)
    return (
        "No operator is clearly wrong, but some could not be checked."
        + " A higher --max-runs looks closer." * left
    )


def _numbers(stretch: Stretch) -> str:
    return f"{stretch.first}" + f" to {stretch.last}" * (stretch.last > stretch.first)
