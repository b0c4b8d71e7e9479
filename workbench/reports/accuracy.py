"""The figures of `diff --float` in words and cells, and as the terminal's sections."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from workbench.reports.figures import Accuracy, Culprit, Noise, PairedOperand, Subject
from workbench.reports.layout import sentence
from workbench.reports.wording import figure
from workbench.support.text import count, percent, shorten, table

RANKING = ["operator", "operand", ">effect", ">share", ">local", ">accumulated", "cause"]
NO_RANKING = "No operator's error reaches a measured output."

_RANKED_SHOWN = 5
_ADVISED = 3
_ROWS_SHOWN = 8

Quote = Callable[[str], str]


def headline(accuracy: Accuracy, quote: Quote = '"{}"'.format) -> str:
    paired = count(sum(row.op is not None for row in accuracy.operands), "operand")
    return (
        f"Against the float model {quote(shorten(accuracy.float_model, 40))}: {paired} paired, "
        f"{len(accuracy.unpaired):,} unpaired"
    )


def outputs(accuracy: Accuracy, quote: Quote = '"{}"'.format) -> Iterator[str]:
    for output in accuracy.outputs:
        noise = output.accumulated
        figures = [f"{decibels(noise)} dB" if noise.rms else "no error"]
        if noise.rms_steps and noise.max_steps:
            figures.append(f"rms {noise.rms_steps:,.2f} steps, at most {noise.max_steps:,.1f}")
        if output.top1_agreement is not None:
            figures.append(f"top-1 agreement {percent(output.top1_agreement)}")
        yield f"{quote(shorten(output.key, 32))}: {', '.join(figures)}"


def ranking(accuracy: Accuracy) -> list[list[str]]:
    """The cells under `RANKING`."""
    return [
        [
            _operator(culprit),
            culprit.key,
            "NaN" if culprit.effect_snr_db is None else f"{culprit.effect_snr_db:z.1f}",
            percent(culprit.share),
            decibels(row.local),
            decibels(row.accumulated),
            (culprit.cause or "").replace("_", " "),
        ]
        for culprit, row in _ranked(accuracy)
    ]


def advice(accuracy: Accuracy) -> Iterator[tuple[str, list[str]]]:
    """For each of the worst operators, what would help, and the figures behind that."""
    for culprit, row in _ranked(accuracy):
        if not culprit.advice:
            continue
        parts = zip(("input", "weights", "output", "clipping"), _shares(row), strict=True)
        details = ["local error: " + ", ".join(f"{name} {share}" for name, share in parts)]
        if row.worst_channels:
            worst = ", ".join(f"{c.channel} ({c.snr_db:z.1f} dB)" for c in row.worst_channels)
            details.append(f"worst channels: {worst}")
        yield f"{_operator(culprit)}: {culprit.advice}", details


def legend(accuracy: Accuracy) -> str:
    return (
        "dB are signal to noise. effect: at the outputs, if only this operator were quantized "
        f"({count(accuracy.effect_samples, 'sample')}). local: this operator on clean inputs. "
        "accumulated: from the model's inputs."
    )


def advice_lines(accuracy: Accuracy, most: int | None = None) -> Iterator[str]:
    for text, details in islice(advice(accuracy), most):
        yield from sentence(text, "", "  ")
        yield from (f"  {detail}" for detail in details)


def sections(accuracy: Accuracy, *, verbose: bool) -> list[list[str]]:
    head = sentence(headline(accuracy))
    head += (line for text in outputs(accuracy) for line in sentence(text, "  ", "    "))
    ranked = ranking(accuracy)[: None if verbose else _RANKED_SHOWN]
    cells = [[operator, shorten(key, 28), *rest] for operator, key, *rest in ranked]
    more = (
        "steps: rms." if verbose else "--verbose shows every operand, and each runtime's figures."
    )
    return [
        head,
        table(RANKING, cells) if cells else [NO_RANKING],
        list(advice_lines(accuracy, None if verbose else _ADVISED)),
        _blocks(accuracy, verbose),
        list(_unpaired(accuracy, verbose)),
        _operands(accuracy.operands) if verbose else [],
        [*sentence(legend(accuracy)), more],
    ]


def _ranked(accuracy: Accuracy) -> list[tuple[Culprit, PairedOperand]]:
    rows = {row.index: row for row in accuracy.operands}
    return [(culprit, rows[culprit.index]) for culprit in accuracy.ranking]


def _blocks(accuracy: Accuracy, verbose: bool) -> list[str]:
    largest = sorted(accuracy.blocks, key=lambda block: -block.share)
    shown = {block.name for block in largest[: None if verbose else _ROWS_SHOWN]}
    cells = [
        [
            block.name,
            percent(block.share),
            "-" if block.accumulated_snr_db is None else f"{block.accumulated_snr_db:z.1f}",
            block.worst or "-",
        ]
        for block in accuracy.blocks
        if block.name in shown
    ]
    lines = table(["block", ">share", ">accumulated", "worst operand"], cells) if cells else []
    if hidden := len(accuracy.blocks) - len(cells):
        lines.append(f"  ... and {count(hidden, 'block')} with no larger share.")
    return lines


def _unpaired(accuracy: Accuracy, verbose: bool) -> Iterator[str]:
    shown = accuracy.unpaired[: None if verbose else _ROWS_SHOWN]
    for row in shown:
        where = f'{_operator(row)} -> "{shorten(row.key, 32)}"'
        yield from sentence(f"unpaired in the {row.model} model: {where}: {row.reason}", "", "  ")
    if hidden := len(accuracy.unpaired) - len(shown):
        yield f"... and {hidden:,} more; --verbose lists them."


def _operands(operands: Sequence[PairedOperand]) -> list[str]:
    header = ["operator", ">local", ">steps", ">accumulated", ">steps"]
    header += [">input", ">weights", ">output", ">clipping"]
    cells = [
        [
            _operator(row),
            *(
                cell
                for noise in (row.local, row.accumulated)
                for cell in (decibels(noise), _rms(noise))
            ),
            *_shares(row),
        ]
        for row in operands
    ]
    return table(header, cells)


def _shares(row: PairedOperand) -> list[str]:
    """Of the four parts' summed power."""
    powers = [part.rms**2 for part in vars(row.parts).values()] if row.parts else [0.0] * 4
    return [f"{power / sum(powers):.0%}" if any(powers) else "-" for power in powers]


def _operator(subject: Subject) -> str:
    return f"{subject.op_index} {subject.op}" if subject.op else f"input {shorten(subject.key, 16)}"


def decibels(noise: Noise | None) -> str:
    if noise is None or noise.snr_db is None:
        return "-inf" if noise and noise.rms else "inf" if noise else "-"
    return f"{noise.snr_db:z.1f}"


def _rms(noise: Noise | None) -> str:
    return "-" if noise is None or noise.rms_steps is None else figure(noise.rms_steps)
