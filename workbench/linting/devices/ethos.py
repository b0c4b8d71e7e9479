"""Reads what Arm's Vela makes of a model. Running Vela is for the layers above."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from flatbuf.model import Model
from flatbuf.tflite.writer import write_model
from flatbuf.wording import quoted
from workbench.linting.devices.names import Device
from workbench.linting.devices.support import at_sites
from workbench.linting.report import SUPPORT, Finding, Footprint, NpuEstimate, Severity
from workbench.linting.sites import Node, Value, nodes

NPU_OPERATOR = "CUSTOM:ethos-u"

_TAG = re.compile(r"g(\d+)t(\d+)_+")
_WARNING = re.compile(
    r"^Warning .* operator: (\w+).*?(?:ofm: '(g\d+t\d+_)[^']*')?\n"
    r"Reason: (.*)(?:\n(?!Warning|Tensor ')(.+))?",
    re.MULTILINE,
)
_FALLBACK = (
    "Quantize it to int8 or int16, or replace it. `vela --supported-ops-report` lists what the NPU "
    "takes."
)


@dataclass(frozen=True)
class VelaOutput:
    version: str
    model: Model
    size: int
    log: str
    summary: Mapping[str, str]
    """The one row of its summary's CSV."""


class VelaRefusal(Exception):
    """Vela ran, and failed on the model. The text is its last words."""


Vela = Callable[[bytes, str], VelaOutput]
"""Compiles a model for one of Vela's accelerator configurations."""


def is_compiled(model: Model) -> bool:
    return any(node.op.label == NPU_OPERATOR for node in nodes(model))


def for_vela(model: Model) -> bytes:
    """Vela's log goes by names, so each operand gets one that says its place, as long as before."""
    graphs = (
        replace(
            graph,
            tensors=tuple(
                replace(tensor, name=f"g{g}t{t}_".ljust(len(tensor.name), "_"))
                for t, tensor in enumerate(graph.tensors)
            ),
        )
        for g, graph in enumerate(model.graphs)
    )
    return write_model(replace(model, graphs=tuple(graphs), uncarried=(), external_data=False))


def on_the_cpu(compiled: Model, device: Device) -> list[Finding]:
    """Micro's obstacles for what the NPU leaves to it."""
    return list(at_sites(_cpu_operators(compiled), device))


def placed(model: Model, output: VelaOutput, device: Device) -> Iterator[Finding]:
    """For each operator that stays on the CPU, Vela's reason and Micro's obstacles."""
    reasons = {
        tag or code: _in_users_names(model, f"{why}. {rule}")
        for code, tag, why, rule in _WARNING.findall(output.log)
    }
    # An operator without an output has no tag, so those of one kind are matched in their order.
    untagged: dict[str, list[Node]] = defaultdict(list)
    for node in nodes(model):
        untagged[node.code] += [] if node.outputs else [node]
    for node in _cpu_operators(output.model):
        tag = _TAG.match(node.output.tensor.name) if node.outputs else None
        waiting = untagged[node.code]
        origin = _tagged(model, tag).producer if tag else waiting.pop(0) if waiting else None
        where = origin.where() if origin else node.where() | {"operand": None, "op_index": None}
        reason = reasons.get(f"g{tag[1]}t{tag[2]}_" if tag else node.code, "it gives no reason")
        yield Finding(
            **where,
            rule=SUPPORT,
            severity=Severity.WARNING,
            message=f"stays on the CPU, says Vela: {reason}",
            remedy=_FALLBACK,
            figures={"outcome": "cpu"},
            device=device.name,
        )
        yield from (replace(found, **where) for found in at_sites([node], device))


def refused(refusal: VelaRefusal, device: Device) -> Finding:
    return Finding(
        subgraph=0,
        operand=None,
        rule=SUPPORT,
        severity=Severity.ERROR,
        message=f"is refused by Vela: {str(refusal).rstrip('.')}",
        remedy="Give Vela a fully quantized model with fixed shapes.",
        figures={"outcome": "refused"},
        device=device.name,
    )


def estimate(model: Model, output: VelaOutput, size: Footprint) -> NpuEstimate:
    summary = output.summary
    on_cpu = len(_cpu_operators(output.model))
    return NpuEstimate(
        compiler=f"Vela {output.version}",
        system=f"{summary['system_config']} with {summary['memory_mode']}",
        npu_operators=max(sum(len(graph.ops) for graph in model.graphs) - on_cpu, 0),
        cpu_operators=on_cpu,
        sram_bytes=round(1024 * float(summary["sram_memory_used"])),
        cycles=round(float(summary["cycles_total"])),
        clock_hz=round(float(summary["core_clock"])),
        arena_bytes=size.arena_bytes,
        flash_bytes=size.flash_bytes,
    )


def _cpu_operators(compiled: Model) -> list[Node]:
    return [node for node in nodes(compiled) if node.op.label != NPU_OPERATOR]


def _tagged(model: Model, tag: re.Match[str]) -> Value:
    return Value(model, int(tag[1]), int(tag[2]))


def _in_users_names(model: Model, reason: str) -> str:
    """Without the names in brackets, so that operators with one reason share a line."""
    brief = re.sub(rf" \({_TAG.pattern}\w*\)", "", reason).replace("..", ".").rstrip(". ")
    return _TAG.sub(lambda tag: quoted(_tagged(model, tag).key), brief)
