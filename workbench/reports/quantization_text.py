"""What `quantize` did, for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from workbench.reports.quantization import Fidelity, OperatorScheme, Quantization, Trial
from workbench.support.text import count, percent, table, wrap


def render(report: Quantization, file: str) -> list[str]:
    size = f"{count(report.size, 'byte')} as .tflite, {percent(report.size / report.float_size)}"
    samples = f", from {count(report.samples, 'sample')}" * bool(report.samples)
    lines = wrap(f"{file}: {size} of float{samples}")
    for name, operators in _by_scheme(report.operators).items():
        lines += wrap(operators, f"  {name:18}")
    if figures := report.fidelity and ", ".join(_figures(report.fidelity)):
        lines += wrap(f"On {count(report.held_out, 'held-out sample')}: {figures}", "", "  ")
    if report.trials:
        lines += ["", *_trials(report.trials), ""]
    return lines


def _by_scheme(operators: Sequence[OperatorScheme]) -> dict[str, str]:
    kinds: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for each in operators:
        kinds[each.scheme][each.op] += 1
    return {
        name: ", ".join(f"{number} {op}" for op, number in ops.most_common())
        for name, ops in sorted(kinds.items(), key=lambda item: -item[1].total())
    }


def _figures(fidelity: Fidelity) -> list[str]:
    figures = []
    if fidelity.top1 is not None and fidelity.float_top1 is not None:
        figures.append(f"top-1 {percent(fidelity.top1)} (float {percent(fidelity.float_top1)})")
    if fidelity.drop is not None:
        figures.append(f"drop {fidelity.drop:.1f} ± {fidelity.drop_margin:.1f} points")
    if fidelity.agreement is not None:
        figures.append(f"agreement {percent(fidelity.agreement)}")
    if fidelity.snr_db is not None:
        figures.append(f"signal to noise {fidelity.snr_db:.1f} dB")
    return figures


def _trials(trials: Sequence[Trial]) -> list[str]:
    def row(trial: Trial) -> list[str]:
        fidelity = trial.fidelity
        verdict = "met" if trial.meets_budget else "missed" if trial.is_sound else "faulty"
        return [
            f"{trial.size:,}",
            "-" if fidelity.drop is None else f"{fidelity.drop:.1f}",
            "-" if fidelity.expected_drop is None else f"{fidelity.expected_drop:.1f}",
            "-" if fidelity.agreement is None else percent(fidelity.agreement),
            "-" if fidelity.snr_db is None else f"{fidelity.snr_db:.1f}",
            verdict + ", chosen" * trial.is_chosen,
            " ".join([trial.scheme, *trial.overrides]),
        ]

    header = [">bytes", ">drop", ">expected", ">agreement", ">dB", "budget", "schemes"]
    return table(header, [row(trial) for trial in sorted(trials, key=lambda trial: trial.size)])
