"""An explanation as plain text."""

from collections.abc import Iterator

from flatbuf.roles import LAYERS
from workbench.commands.explain.explanation import Explanation, Returned
from workbench.commands.explain.working import Line, Number
from workbench.support.text import count, dimensions, shorten, table, wrap

_TERMS_SHOWN = 12
_VALUES_SHOWN = 32
_STEPS_SHOWN = 20


def render(explanation: Explanation, *, verbose: bool) -> list[str]:
    sections = (
        _head(explanation),
        _quantization(explanation),
        _feeds(explanation, verbose),
        _ideal(explanation),
        _rules(explanation, verbose),
        _runs(explanation),
    )
    return [line for section in map(list, sections) if section for line in ("", *section)][1:]


def _head(e: Explanation) -> Iterator[str]:
    by_value: dict[Number, list[str]] = {}
    for rule, value in e.outputs.items():
        by_value.setdefault(value, []).append(rule)
    if len(by_value) == 1:
        gives = f"every rule gives {_plain(e.outputs['double'])}"
    else:
        gives = "; ".join(f"{_plain(v)} under {', '.join(rules)}" for v, rules in by_value.items())
    element = f'"{shorten(e.operand, 40)}"{dimensions(e.index)} of sample {e.sample}'
    yield from wrap(f"{element} is ideally {_plain(e.ideal)}: {gives}.")
    yield from wrap(f"Operator {e.op_index} {e.op}, on the inputs that {e.inputs_from} gave it.")


def _quantization(e: Explanation) -> list[str]:
    rows = [
        [
            shorten(q.operand, 40),
            q.dtype,
            *("-" if x is None else _plain(x) for x in (q.scale, q.zero_point)),
        ]
        for q in e.quantization
    ]
    return table(["operand", "type", ">scale", ">zero point"], rows)


def _feeds(e: Explanation, verbose: bool) -> Iterator[str]:
    others = dict(e.feeds)
    if e.multiplier and {"input", "weights"} <= others.keys():
        yield from _products(e, others.pop("input"), others.pop("weights"), verbose)
    for role, values in others.items():
        shown = values if verbose else values[:_VALUES_SHOWN]
        more = f" ... ({len(values):,} in all)" if len(shown) < len(values) else ""
        yield from wrap(f"{shorten(role, 40)}: {' '.join(map(_plain, shown))}{more}", "  ", "    ")


def _products(e: Explanation, xs: list[Number], ws: list[Number], verbose: bool) -> Iterator[str]:
    roles = LAYERS[e.op]
    zero_x, zero_w = (e.quantization[at].zero_point or 0 for at in (roles.data, roles.weights))
    terms = [
        (x, w, int(x) - zero_x, int(w) - zero_w, (int(x) - zero_x) * (int(w) - zero_w))
        for x, w in zip(xs, ws, strict=True)
    ]
    shown = terms if verbose else terms[:_TERMS_SHOWN]
    header = [">x", ">w", ">x - zero", ">w - zero", ">product"]
    yield from table(header, [[str(cell) for cell in term] for term in shown])
    if rest := len(terms) - len(shown):
        yield f"  ... and {count(rest, 'more term')}; --verbose shows them."
    yield f"  sum of {count(len(terms), 'product')}: {sum(term[-1] for term in terms)}"


def _ideal(e: Explanation) -> Iterator[str]:
    rows = [] if e.accumulator is None else [["accumulator", _plain(e.accumulator)]]
    ideal = _plain(e.ideal)
    if fixed := e.multiplier:
        rows.append(["multiplier", f"{fixed.real} = {fixed.m} × 2^({fixed.shift} - 31)"])
        zero = e.quantization[-1].zero_point or 0
        sign = f"{'-' if zero < 0 else '+'} {abs(zero)}"
        ideal = f"{e.accumulator} × {_plain(fixed.real)} {sign} = {ideal}"
    rows.append(["ideal", ideal])
    if e.clamp != ["-inf", "inf"]:
        rows.append(["clamp", " to ".join(map(_plain, e.clamp))])
    yield from (f"  {label:13}{value}" for label, value in rows)


def _rules(e: Explanation, verbose: bool) -> list[str]:
    rows = []
    for rule, lines in e.steps.items():
        # What the section above gave once is not repeated for each rule.
        given = ("accumulator", "m", "shift") if e.multiplier else ()
        own = [line for line in lines if line.label not in given]
        if own and own[-1].value == e.outputs[rule] and own[-1].label == "before the clamp":
            own.pop()
        steps = [*(own if verbose else own[-_STEPS_SHOWN:]), Line("output", e.outputs[rule])]
        if len(steps) <= len(own):
            steps.insert(0, Line(f"({len(own) - _STEPS_SHOWN} earlier steps: --verbose)", ""))
        if rule in e.bounds:
            steps.append(Line("float error bound", e.bounds[rule]))
        rows += [[rule * (n == 0), step.label, _plain(step.value)] for n, step in enumerate(steps)]
    return table(["rule", "step", ">value"], rows)


def _runs(e: Explanation) -> Iterator[str]:
    ran = [run for run in e.runs if run.status == "ok"]
    rows = [
        [run.runtime, _value(run), _match(e, run), run.verdict or "", ", ".join(run.rules)]
        for run in ran
    ]
    if rows:
        yield from table(["runtime", ">returned", "as under", "whole operand", "fits"], rows)
    for run in e.runs:
        if remark := run.message or run.reason:
            yield from wrap(f"{run.runtime}: {remark}", "  ", "    ")


def _value(run: Returned) -> str:
    return "-" if run.value is None else _plain(run.value)


def _match(e: Explanation, run: Returned) -> str:
    if not run.same_inputs:
        return "(it had other inputs)"
    if e.bounds and isinstance(run.value, float):
        gaps = {rule: abs(run.value - float(output)) for rule, output in e.outputs.items()}
        rules = [rule for rule, gap in gaps.items() if gap <= float(e.bounds[rule])]
    else:
        rules = [rule for rule, output in e.outputs.items() if output == run.value]
    return "every rule" if len(rules) == len(e.outputs) > 1 else ", ".join(rules) or "no rule"


def _plain(value: Number) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
