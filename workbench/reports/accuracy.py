"""The figures of `diff --float` in words and cells, and as the terminal's sections."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from workbench.reports.figures import Accuracy, Culprit, Noise, PairedOperand, Subject, Trial
from workbench.reports.layout import command_lines, sentence
from workbench.reports.wording import figure
from workbench.support.text import count, percent, shorten, table

RANKING = ["operator", "operand", ">effect", ">share", ">local", ">accumulated", "cause"]
NO_RANKING = "No operator's error reaches a measured output."

_RANKED_SHOWN = 5
_ADVISED = 3
_ROWS_SHOWN = 8
_NEGLIGIBLE = 0.01
_COLLAPSED_AGREEMENT = 0.8
_COLLAPSED_DB = 6
"""The error is then half as large as the signal."""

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
        for key, head in islice(output.faint_heads.items(), _ADVISED):
            figures.append(f"its part {quote(shorten(key, 32))} {decibels(head)} dB")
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


def alarm(accuracy: Accuracy) -> str | None:
    """What must head the report in place of a bare PASS, if anything."""
    if broken := [finding for finding in accuracy.findings if finding.is_breakage]:
        more = f" and {len(broken) - 1:,} more" * (len(broken) > 1)
        return f"The conversion is broken at {_operator(broken[0])}{more}."
    for output in accuracy.outputs:
        noise, agreement = output.accumulated, output.top1_agreement
        if agreement is not None and agreement < _COLLAPSED_AGREEMENT:
            return f"The model agrees with the float one on only {percent(agreement)} of decisions."
        if noise.non_finite and noise.rms == 0:
            return "An output is NaN or infinite, here or in the float model."
        if float(decibels(noise)) < _COLLAPSED_DB:
            return f"An output is far from the float model's: {decibels(noise)} dB."
    if accuracy.findings:
        first = accuracy.findings[0]
        return f"A range is wrong at {_operator(first)}: {first.kind.replace('_', ' ')}."
    return None


def advice(accuracy: Accuracy) -> Iterator[tuple[str, list[str]]]:
    """What is wrong, then why each of the worst operators hurts, with the figures behind that."""
    for finding in accuracy.findings:
        yield f"{_operator(finding)}{' is broken' * finding.is_breakage}: {finding.message}", []
    said = {finding.message for finding in accuracy.findings}
    for culprit, row in _ranked(accuracy):
        if not culprit.advice or culprit.advice in said or culprit.share < _NEGLIGIBLE:
            continue
        parts = zip(("input", "weights", "output", "clipping"), _shares(row), strict=True)
        details = ["local error: " + ", ".join(f"{name} {share}" for name, share in parts)]
        if row.worst_channels:
            worst = ", ".join(f"{c.channel} ({c.snr_db:z.1f} dB)" for c in row.worst_channels)
            details.append(f"worst channels: {worst}")
        yield f"{_operator(culprit)}: {culprit.advice}", details


def remedies(accuracy: Accuracy) -> Iterator[tuple[str, str | None]]:
    """Sentences, each with the command that follows it, if any."""
    if not (found := accuracy.advice):
        return
    if found.present and found.remedies:
        yield (
            f"Tried on LiteRT with these samples, which the commands also calibrate on. Each "
            f"includes those before it. Now: {_trial(found.present)}.",
            None,
        )
    if found.note:
        yield found.note, None
    for number, remedy in enumerate(found.remedies, 1):
        gain = _trial(remedy.trial, found.present) if remedy.trial else "untried"
        yield f"{number}. {remedy.purpose}: {gain}.", remedy.command


def _trial(trial: Trial, before: Trial | None = None) -> str:
    snr, size = "no figure in dB", count(trial.bytes, "byte")
    if trial.snr_db is not None:
        snr = f"{trial.snr_db:z.1f} dB"
        snr += (
            f" ({trial.snr_db - before.snr_db:+.1f})"
            if before and before.snr_db is not None
            else ""
        )
    size += f" ({trial.bytes - before.bytes:+,})" if before else ""
    agreement = [] if trial.top1_agreement is None else [percent(trial.top1_agreement)]
    return ", ".join([snr, *(f"agreement {share}" for share in agreement), size])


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
    if most is not None and len(accuracy.findings) > most:
        yield f"... and {len(accuracy.findings) - most:,} more findings; --verbose lists them."
    for at, (text, command) in enumerate(remedies(accuracy)):
        yield from [""] * (at == 0) + sentence(text, "", "   " if command else "")
        yield from command_lines(command, "     ") if command else ()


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
