"""The flags that make benchmark_model run one sample, and what its log says afterwards."""

import re
from dataclasses import dataclass

from workbench.inputs.job import Job
from workbench.inputs.runtime_name import RuntimeName

BINARY_VARIABLE = "WORKBENCH_BENCHMARK_MODEL"
TOOL = "//tflite/tools/benchmark:benchmark_model"


@dataclass(frozen=True)
class Route:
    """A way through benchmark_model."""

    flags: tuple[str, ...]
    accelerator: str | None = None
    """The delegate's name in the log, if a run without it is a failure."""


# Unless it is switched off, XNNPACK takes whatever another delegate leaves.
_PLAIN = "--use_xnnpack=false"
# The tool lets a delegate take any number of partitions. These are an app's defaults.
_GPU = ("--use_gpu=true", "--max_delegated_partitions=1", _PLAIN)
_NNAPI = ("--use_nnapi=true", "--max_delegated_partitions=3", _PLAIN)
ROUTES = {
    "litert": Route(("--use_xnnpack=true",)),
    "litert-builtin": Route((_PLAIN,)),
    "nnapi": Route((*_NNAPI, "--disable_nnapi_cpu=true"), "NNAPI"),
    "gpu": Route((*_GPU, "--gpu_precision_loss_allowed=false"), "GPU"),
    "gpu:fp16": Route((*_GPU, "--gpu_precision_loss_allowed=true"), "GPU"),
}

# Any further invocation would start from the state that the first one left.
_ONCE = ("--warmup_runs=0", "--warmup_min_secs=0", "--num_runs=1", "--min_secs=0")
_NODE = re.compile(r"^Node +(\d+) Operator .*\((delegated by node \d+|not delegated)\)", re.M)


def route_for(name: RuntimeName) -> Route:
    if name.engine == "nnapi" and name.argument:
        flags = (*ROUTES["nnapi"].flags, f"--nnapi_accelerator_name={name.argument}")
        return Route(flags, "NNAPI")
    return ROUTES[name.engine + f":{name.argument}" * bool(name.argument)]


def input_file(position: int) -> str:
    return f"input{position}"


def flags_for(job: Job, route: Route, model_file: str, output_file: str) -> list[str]:
    # Inputs bind by position, so the operands' own names, commas and all, can stay out of this.
    names = [input_file(position) for position in range(len(job.graph.inputs))]
    shapes = (",".join(map(str, job.graph.tensors[index].shape)) for index in job.graph.inputs)
    flags = [
        f"--graph={model_file}",
        f"--input_layer={','.join(names)}",
        f"--input_layer_shape={':'.join(shapes)}",
        f"--input_layer_value_files={','.join(f'{name}:{name}' for name in names)}",
        f"--output_filepath={output_file}",
        "--num_threads=1",
        "--print_preinvoke_state=true",
    ]
    keys = [each.key for each in job.model.signatures if each.graph == job.graph_index]
    if keys and (job.graph_index or len(job.model.signatures) > 1):
        flags.append(f"--signature_to_run_for={keys[0]}")
    return [*flags, *_ONCE, *route.flags]


def lacking(log: str) -> str | None:
    """The tool ignores flags that it was built without, and still exits with 0."""
    if not (found := re.search(r"Unconsumed cmdline flags: *(.*)", log)):
        return None
    if "--output_filepath" in found[1] or "--input_layer_value_files" in found[1]:
        return (
            f"cannot read or save tensors. The one that can is a recent {TOOL}; "
            "//litert/tools:benchmark_model is another tool."
        )
    return f"lacks {found[1].strip()}. Use a newer build of {TOOL}."


def remarks(log: str) -> str:
    """The log without the listing of the interpreter's state, or the warning about our names."""
    lines = [line for line in log.splitlines() if " but flags call it " not in line]
    marked = [line for line in lines if line.startswith(("ERROR", "WARN", "FATAL"))]
    return "\n".join(marked if marked or "Subgraph-" in log else lines)


def was_applied(accelerator: str, log: str) -> bool:
    """The tool also exits with 0 when a delegate is absent, or takes no operator."""
    applied = rf"Explicitly applied {accelerator} delegate, and the model graph will be (comp|part)"
    return re.search(applied, log) is not None


def delegated_nodes(log: str, graph_index: int) -> frozenset[int] | None:
    listing = log.partition(f"Subgraph-{graph_index} has ")[2].partition("dump has completed")[0]
    nodes = _NODE.findall(listing)
    return frozenset(int(n) for n, state in nodes if state != "not delegated") if nodes else None
