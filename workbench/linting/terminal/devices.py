"""The report's sections on devices, and on what the model needs of them."""

from collections.abc import Iterator

from workbench.linting.devices.names import ETHOS_U, OLDEST
from workbench.linting.nnapi.partitions import KEPT_PARTITIONS
from workbench.linting.report import (
    FIT,
    DeviceReport,
    Finding,
    Footprint,
    LintReport,
    NnapiReport,
    NpuEstimate,
    Severity,
)
from workbench.linting.terminal.layout import (
    NAME_WIDTH,
    SHOWN_ROWS,
    groups,
    in_subgraph,
    place,
    ranges,
    wrap,
)
from workbench.support.text import count, shorten, table


def device_sections(report: LintReport, verbose: bool) -> Iterator[Iterator[str]]:
    for device in report.devices:
        own = [finding for finding in report.findings if finding.device == device.name]
        yield _nnapi(device.nnapi, verbose) if device.nnapi else _device(device, own, verbose)
    over = [f for f in report.findings if f.rule == FIT and f.device is None]
    names = [device.name for device in report.devices]
    has_budget = report.max_arena is not None or report.max_flash is not None
    is_asked = "micro" in names or (has_budget and not set(names) & set(ETHOS_U))
    if report.footprint and (is_asked or verbose):
        yield _footprint(report.footprint, over, verbose)


def _device(device: DeviceReport, findings: list[Finding], verbose: bool) -> Iterator[str]:
    errors = sum(finding.severity is Severity.ERROR for finding in findings)
    yield f"{device.name}: " + (count(errors, "obstacle") if errors else "no known obstacle")
    yield from _obstacles([f for f in findings if "rule" not in f.figures], verbose)
    for group in groups(
        (f for f in findings if "rule" in f.figures), lambda f: str(f.figures["rule"])
    ):
        yield f"  error: {count(len(group), 'finding')} of {group[0].figures['rule']}"
    if device.oldest_runtime:
        floor = ", the first in the tables" * (device.oldest_runtime == str(OLDEST))
        yield f"  The oldest TFLite that runs it rightly is {device.oldest_runtime}{floor}."
    if faulty := device.faulty_runtimes:
        yield from wrap(f"Avoid {', '.join(faulty)}: `--for tflite:{faulty[0]}` says why.", "  ")
    if device.npu:
        yield from _npu(device.npu)
    if device.resolver and (device.passed or verbose):
        yield from (line for code in device.resolver for line in wrap(code, "  ", "  // "))


def _obstacles(findings: list[Finding], verbose: bool) -> Iterator[str]:
    """Every one, with those that differ only in their operator on one line."""
    for same_remedy in groups(findings, lambda f: (f.severity, f.remedy)):
        for group in groups(
            same_remedy, lambda f: (f.subgraph, f.op, f.message, f.op_index if verbose else None)
        ):
            first = group[0]
            where = place(first, verbose)
            if first.op_index is not None and len(group) > 1:
                indices = [finding.op_index or 0 for finding in group]
                where = f"{first.op} {ranges(indices, True)}{in_subgraph(first.subgraph)}: each"
            yield from wrap(f"{first.severity}: {where} {first.message}.", "  ", "    ")
        yield from wrap(same_remedy[0].remedy, "    remedy: ", "      ")


def _npu(npu: NpuEstimate) -> Iterator[str]:
    milliseconds = 1000 * npu.cycles / npu.clock_hz
    yield from wrap(
        f"{npu.compiler} puts {count(npu.npu_operators, 'operator')} on the NPU and "
        f"{npu.cpu_operators:,} on the CPU. For {npu.system} it estimates {npu.sram_bytes:,} bytes "
        f"of SRAM and {npu.cycles:,} cycles ({milliseconds:.3g} ms), without the CPU's part. The "
        f"compiled model takes {npu.flash_bytes:,} bytes of flash and an arena of "
        f"{npu.arena_bytes:,}. Nothing was run on an NPU.",
        "  ",
    )


def _footprint(size: Footprint, over: list[Finding], verbose: bool) -> Iterator[str]:
    yield "footprint on TFLite Micro"
    yield from _obstacles(over, verbose)
    yield (
        f"  arena  {size.arena_bytes:,} bytes, of which {size.planned_bytes:,} for operands; "
        f"about {size.arena_bytes_32:,} on a 32-bit target"
    )
    yield f"  flash  {size.flash_bytes:,} bytes, without the kernels' code"
    yield f"  MACs   {size.macs:,}"
    if size.peak and size.alive_at_peak:
        alive = [
            f"{'scratch' if v.operand is None else _quoted(v.operand, verbose)} {v.bytes:,}"
            for v in size.alive_at_peak
        ]
        if len(alive) > SHOWN_ROWS and not verbose:
            alive[SHOWN_ROWS:] = [f"{len(alive) - SHOWN_ROWS:,} more"]
        where = f"{size.peak.op} #{size.peak.op_index}{in_subgraph(size.peak.subgraph)}"
        yield from wrap(f"{size.peak.live_bytes:,} bytes are alive at {where}:", "  peak   ")
        yield from (line for entry in alive for line in wrap(entry, " " * 11))
    for caveat in size.caveats:
        yield from wrap(caveat, "  ")
    if verbose and size.operators:
        rows = [
            [
                f"#{row.op_index}",
                f"{row.op}{in_subgraph(row.subgraph)}",
                *(f"{figure:,}" for figure in (row.live_bytes, row.flash_bytes, row.macs)),
            ]
            for row in size.operators
        ]
        yield from table([">op", "operator", ">alive", ">constants", ">MACs"], rows)


def _quoted(name: str, verbose: bool) -> str:
    return f'"{name if verbose else shorten(name, NAME_WIDTH)}"'


def _nnapi(report: NnapiReport, verbose: bool) -> Iterator[str]:
    eligible = sum(entry.eligible for entry in report.operators)
    yield (
        f"NNAPI at {report.level}: {eligible:,} of {count(len(report.operators), 'operator')} "
        f"eligible, in {count(len(report.partitions), 'partition')}"
    )
    listed = [entry for entry in report.operators if verbose or not entry.eligible]
    for group in groups(listed, lambda e: (e.subgraph, e.op, *e.reasons) + (e.op_index,) * verbose):
        first, indices = group[0], [entry.op_index or 0 for entry in group]
        verdict = "eligible" if first.eligible else f"not eligible: {'; '.join(first.reasons)}"
        where = f"{first.op} {ranges(indices, verbose)}{in_subgraph(first.subgraph)}"
        yield from wrap(f"{where}: {verdict}", "  ", "    ")
    numbered = list(enumerate(report.partitions, 1))
    for number, piece in numbered if verbose else [pair for pair in numbered if pair[1].kept]:
        where = ranges(piece.op_indices, verbose) + in_subgraph(piece.subgraph)
        yield from wrap(
            f"partition {number}: {where}" + ", dropped" * (not piece.kept), "  ", "    "
        )
    if dropped := sum(not piece.kept for piece in report.partitions):
        yield (
            f"  {count(dropped, 'smaller partition')} would stay on the CPU: by default the "
            f"delegate keeps the {KEPT_PARTITIONS} largest."
        )
    yield "  Read from the delegate's source, not run on hardware. The device's driver decides."
