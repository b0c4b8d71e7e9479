"""`delegate:LIBRARY[,OPTION=VALUE…]`: LiteRT's interpreter with an external delegate."""

from dataclasses import replace

from kernels_ref.executor import Trace
from kernels_ref.step import Values
from workbench.inputs.job import Job
from workbench.inputs.runtime_name import RuntimeName
from workbench.runtimes.backend import HERE, Backend, misnamed
from workbench.runtimes.base import Runtime, Session
from workbench.runtimes.black_box import left_to_cpu
from workbench.runtimes.engines import LITERT, Engine
from workbench.runtimes.failures import Refusal
from workbench.runtimes.interpreted import InterpreterRuntime
from workbench.runtimes.places import place_of

# The module that the worker takes for an interpreter package, wherever it runs. The builtin
# kernels take what the delegate leaves, since XNNPACK's nodes could not be told from its own.
_MODULE = """
import importlib, importlib.util, os, sys
sys.unraisablehook = lambda error: None  # A delegate that failed to load also fails to be freed.
package = "ai_edge_litert" if importlib.util.find_spec("ai_edge_litert") else "tflite_runtime"
lite = importlib.import_module(package + ".interpreter")
__version__ = importlib.import_module(package).__version__
OpResolverType = {{"AUTO": lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}}
library, options = os.path.expanduser({library!r}), {options!r}
library = os.path.abspath(library) if os.path.isfile(library) else library
lite.load_delegate(library, options)  # If this fails, no model is to blame.

def Interpreter(**arguments):
    delegate = lite.load_delegate(library, options)
    return lite.Interpreter(experimental_delegates=[delegate], **arguments)
"""
_REMEDY = (
    "It needs LiteRT or tflite-runtime there, and a library built for that machine, with its "
    "device attached and options that it knows."
)


class DelegateRuntime(InterpreterRuntime):
    def __init__(self, name: RuntimeName, timeout: float) -> None:
        library, *settings = (name.argument or "").split(",")
        options = {key: value for key, _, value in (each.partition("=") for each in settings)}
        if not library or "" in options or not all("=" in each for each in settings):
            raise misnamed(name, "write delegate:LIBRARY or delegate:LIBRARY,OPTION=VALUE,…")
        source = _MODULE.format(library=library, options=options)
        package = replace(LITERT, module="workbench_delegate", source=source, remedy=_REMEDY)
        super().__init__(str(name), Engine(package, "AUTO"), place_of(name, package), timeout)

    def open(self, job: Job) -> Session:
        return _Watched(self, super().open(job), job)


class _Watched(Session):
    """A delegate that takes nothing is no error to LiteRT, and would pass on the CPU's results."""

    def __init__(self, runtime: Runtime, session: Session, job: Job) -> None:
        self.info, self._name, self._session, self._job = session.info, runtime.name, session, job

    def run(self, inputs: Values, samples: int) -> Trace:
        trace = self._session.run(inputs, samples)
        if self.info.delegated == frozenset():
            raise Refusal(f"{self._name} fell back to the CPU:\n  the delegate took no operator")
        self.info.warnings = left_to_cpu(self._name, "the delegate", self.info, self._job.graph)
        return trace

    def close(self) -> None:
        self._session.close()


BACKENDS = (
    Backend(
        ("delegate:LIBRARY",),
        DelegateRuntime,
        {"delegate:LIBRARY[,OPTION=VALUE]": lambda: "an external delegate, here or @ssh:HOST"},
        (HERE, "venv", "qemu", "ssh"),
    ),
)
