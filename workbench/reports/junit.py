"""JUnit XML: a suite for each target on each runtime, and a case for each produced operand."""

from collections.abc import Iterator, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from workbench.reports import wording
from workbench.reports.report import AppFault, ProducedRow, Report, Run, Unloaded, Verdict
from workbench.reports.rollup import block_of_operator
from workbench.support.text import printable

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(results: Sequence[Report | Unloaded]) -> str:
    root = _element("testsuites", name="workbench")
    for result in results:
        root.extend(_suites(result))
    for parent in (root, *root):
        for attribute, tag in _COUNTED.items():
            parent.set(attribute, str(len(parent.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _suites(result: Report | Unloaded) -> Iterator[Element]:
    if isinstance(result, Unloaded):
        yield _lone_case(result.name, "load", _problem("error", "bad input", result.message))
        return
    for run in result.failed_runs:
        error = _problem("error", "runtime failed", run.message or "It did not run.")
        yield _lone_case(f"{result.model.name}.{run.runtime}", "run", error)
    for run in result.runs:
        if run.status == "ok":
            yield _suite(result, run)
    for number, text in enumerate(result.shortfalls, 1):
        failure = _problem("failure", "requirement", text)
        yield _lone_case(result.model.name, f"requirement {number}", failure)
    # A red report must never give a green file, whatever it was that failed.
    if not (
        result.passed
        or result.failed_runs
        or result.shortfalls
        or not all(run.passed for run in result.runs)
    ):
        yield _lone_case(result.model.name, "gate", _problem("failure", "gate", "The gate failed."))


def _suite(report: Report, run: Run) -> Element:
    name = f"{report.model.name}.{run.runtime}"
    facts = {"sha256": report.model.sha256, "samples": report.samples, "seed": report.seed}
    facts |= {
        "require": report.require,
        "gate": wording.gate(report),
        "version": run.version,
        "machine": run.machine,
    }
    properties = [
        _element("property", name=fact, value=str(value))
        for fact, value in facts.items()
        if value not in (None, "")
    ]
    # CI servers group cases by class, so the class ends with the block.
    classes = {index: f"{name}.{block}" for index, block in block_of_operator(report).items()}
    cases = [_app_fault(fault, name) for fault in run.app_faults]
    cases += [_case(report, run, row, classes.get(row.op_index, name)) for row in run.produced]
    if run.checked_nothing and all(row.passed for row in run.produced):
        failure = _problem("failure", "gate", "Nothing was checked.")
        cases.append(_element("testcase", failure, classname=name, name="gate"))
    suite = _element("testsuite", _element("properties", *properties), *cases, name=name)
    if report.warnings:
        suite.append(_element("system-err", text="\n".join(map(printable, report.warnings))))
    return suite


def _case(report: Report, run: Run, row: ProducedRow, classname: str) -> Element:
    summary = printable(f"{wording.label(row)}: {wording.finding(row)}".removesuffix(": "))
    if not row.passed and not row.judged_at:
        commands = map(printable, wording.next_commands(report, run, row))
        outcome = _problem("failure", wording.label(row), "\n".join([summary, *commands]))
    elif row.verdict is Verdict.UNCHECKED:
        outcome = _element("skipped", message=summary)
    else:
        outcome = _element("system-out", text=summary)
    name = f'{wording.operator(row)} -> "{row.key}"'
    return _element("testcase", outcome, classname=classname, name=name)


def _app_fault(fault: AppFault, classname: str) -> Element:
    failure = _problem("failure", "app fault", fault.message)
    return _element("testcase", failure, classname=classname, name=f"app fault: {fault.kind}")


def _lone_case(suite: str, name: str, outcome: Element) -> Element:
    case = _element("testcase", outcome, classname=suite, name=name)
    return _element("testsuite", case, name=suite)


def _problem(tag: str, kind: str, text: str) -> Element:
    return _element(tag, text=text, type=kind, message=text.partition("\n")[0])


def _element(tag: str, *children: Element, text: str = "", **attributes: str) -> Element:
    """XML cannot hold most control characters even as references, so they are spelled out."""
    element = Element(tag, {name: printable(value) for name, value in attributes.items()})
    element.text = printable(text, keep="\n") or None
    element.extend(children)
    return element
