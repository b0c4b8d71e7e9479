"""Runtimes that are an interpreter package behind a worker, in any place."""

from functools import partial

from flatbuf.dtype import Array
from flatbuf.model import Graph, Model
from flatbuf.resources import resources
from kernels_ref.executor import Trace
from kernels_ref.step import Values
from workbench.inputs.job import Job
from workbench.runtimes.base import Runtime, RuntimeInfo, Session
from workbench.runtimes.client import Client, Message
from workbench.runtimes.engines import Engine
from workbench.runtimes.failures import Refusal
from workbench.runtimes.places import Place
from workbench.runtimes.tapping import Copy, delegated_ops, looked_into, readable, tapped_copy

# These keep state that resetting the variables does not reach.
_HIDDEN_STATE = {"VAR_HANDLE", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"}


class InterpreterRuntime(Runtime):
    """Keeps one worker for all its sessions, and starts another when that one is lost."""

    runs_any_model = True

    def __init__(self, name: str, engine: Engine, place: Place, timeout: float) -> None:
        self.name, self.engine, self.place = name, engine, place
        self.device = place.device
        self._timeout = timeout
        self._client: Client | None = None
        self._session: _InterpreterSession | None = None

    def open(self, job: Job) -> Session:
        if self.engine.resolver is None and (job.graph_index or job.resized):
            limit = "resize inputs" if job.resized else "run any subgraph but the first"
            raise Refusal(f"{self.name} refused the model:\n  TFLite Micro cannot {limit}")
        if self._session:
            self._session.close()
        self._session = _InterpreterSession(self, self.client(), job)
        return self._session

    def client(self) -> Client:
        if self._client is None or self._client.closed:
            self._client = Client(self.name, self.engine.package, self.place, self._timeout)
        return self._client

    def close(self) -> None:
        if self._client:
            self._client.close()


class _InterpreterSession(Session):
    def __init__(self, runtime: InterpreterRuntime, client: Client, job: Job) -> None:
        self.info = RuntimeInfo(details=runtime.place.details)
        self._engine, self._client, self._job = runtime.engine, client, job
        self._open, self._asked, self._started = True, False, False
        self._copies = {"untouched": Copy([job.content], job.graph)}
        if tapped := tapped_copy(job):
            self._copies["tapped"] = tapped
        # State would be lost by a reload, and a device's memory is not ours to spare.
        self._reloads = job.is_large and not (job.sequence or runtime.device)
        # Only the stock interpreter is known to bear threads.
        is_stock = runtime.engine.resolver is not None and not runtime.engine.package.source
        self._can_start = is_stock and not (self._reloads or runtime.device)
        for model in () if self._reloads else self._copies:
            self._load(model)

    def start(self, inputs: Values, samples: int) -> None:
        if self._can_start:
            self._started = True
            for model in self._copies:
                request = {"do": "start", "model": model, "samples": samples}
                self._client.tell(request, self._batch(inputs, samples))
            self._client.deliver()

    def run(self, inputs: Values, samples: int) -> Trace:
        if not self._open or self._client.closed:
            raise ValueError("this session is over; open another")
        self._asked = True
        run_tapped = (
            partial(self._run, "tapped", inputs, samples) if len(self._copies) > 1 else None
        )
        trace = looked_into(self._job, self._run("untouched", inputs, samples), run_tapped)
        self._started = False
        trace.values.update(inputs)
        return trace

    def close(self) -> None:
        # If an unanswered request crashed the worker, the next model would get the blame.
        if self._open and (self._started or not self._asked):
            self._client.close()
        self._open = False

    def _load(self, model: str) -> None:
        pieces, graph = self._copies[model]
        job, shown = self._job, set(graph.outputs)
        resized = graph.inputs if job.resized else ()
        plan = {
            "resolver": self._engine.resolver,
            "graph": job.graph_index,
            "inputs": graph.inputs,
            "outputs": graph.outputs,
            "resize": [(index, graph.tensors[index].shape) for index in resized],
            "before": [index for index in job.variables if index in shown],
            "after": readable(graph, (i for i in job.wanted + job.variables if i in shown)),
            "again": [] if job.sequence else [i for i in _opening_reads(graph) if i in shown],
            "forget": None if job.sequence else how_to_forget(job.model),
            "arena": _arena_bytes(job.model),
        }
        keep = [] if model == "untouched" or self._reloads else ["untouched"]
        request = {"do": "load", "model": model, "keep": keep, "plan": plan}
        self._client.tell(request, {}, pieces)

    def _batch(self, inputs: Values, samples: int) -> dict[str, list[Array]]:
        return {
            str(position): [inputs[index][k, ...] for k in range(samples)]
            for position, index in enumerate(self._job.graph.inputs)
        }

    def _run(self, model: str, inputs: Values, samples: int) -> Trace:
        graph, variables = self._job.graph, set(self._job.variables)
        batch = {} if self._started else self._batch(inputs, samples)
        if self._reloads:
            self._load(model)
        answer, arrays = self._client.ask({"do": "run", "model": model, "samples": samples}, batch)
        if self._reloads:
            self._client.tell({"do": "unload", "model": model}, {})
        self._describe(answer)
        trace = Trace(
            missing={int(name.split()[1]): why for name, why in answer["missing"].items()}
        )
        for name, values in arrays.items():
            moment, index = name.split()[0], int(name.split()[1])
            declared = graph.tensors[index].dtype
            if values.dtype != declared.numpy:
                trace.missing[index] = f"the runtime gives {values.dtype}, not {declared}"
            elif moment == "again":
                trace.updated[graph.ops[graph.producers[index]].inputs[0]] = values
            elif moment == "after" and index in variables:
                trace.updated[index] = values
            else:
                trace.values[index] = values
        return trace

    def _describe(self, answer: Message) -> None:
        info, greeting = self.info, self._client.greeting()
        info.version, info.machine = greeting["version"], greeting["machine"]
        nodes = answer["delegates"] if self._engine.resolver == "AUTO" else []
        info.delegated = None if nodes is None else delegated_ops(self._job.graph, nodes)


def _opening_reads(graph: Graph) -> list[int]:
    return [graph.ops[at].outputs[0] for found in resources(graph) for at in found.opening_reads]


def how_to_forget(model: Model) -> str | None:
    """How the worker gets back to the initial state between samples."""
    codes = {op.code for graph in model.graphs for op in graph.ops}
    if codes & _HIDDEN_STATE:
        return "rebuild"
    variables = any(tensor.is_variable for graph in model.graphs for tensor in graph.tensors)
    return "reset" if variables or "CUSTOM" in codes else None


def _arena_bytes(model: Model) -> int:
    """Ample for TFLite Micro: every tensor at once as 8 bytes. Unused pages cost nothing."""
    tensors = [tensor for graph in model.graphs for tensor in graph.tensors]
    return min((1 << 24) + sum(8 * tensor.size + 1024 for tensor in tensors), (1 << 31) - 1)
