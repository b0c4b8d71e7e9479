"""Quantizes one float model by any number of plans. What is learnt from samples is learnt once."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Self

import numpy as np

from flatbuf.model import Model
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from flatbuf.versions import with_versions
from workbench.inputs.scenario import DEFAULT_TIMEOUT, Scenario
from workbench.inputs.targets import Target
from workbench.inputs.workload import find_signature, prepare
from workbench.linting.devices import parse_device
from workbench.quantizing.best import Fitter
from workbench.quantizing.built import Built
from workbench.quantizing.calibration import Calibration, Ranges
from workbench.quantizing.constants import clipped, in_float32, without_halves
from workbench.quantizing.driving import QUANTIZER, Driver
from workbench.quantizing.labels import Place, label, labelled, restored
from workbench.quantizing.layers import Rounded, Stored, layers_of, refitted
from workbench.quantizing.overflow import with_positive_blocks, within_range
from workbench.quantizing.plan import Bounds, Plan, make_plan
from workbench.quantizing.progress import Stage, quietly
from workbench.quantizing.rules import rules_for
from workbench.quantizing.schemes import CONVERSIONS, FLOAT, scheme_of
from workbench.quantizing.state import with_integer_state
from workbench.quantizing.tally import treatments, unheeded_ranges
from workbench.quantizing.targeting import pinnable, pinned, suited
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.failures import Crash, Refusal
from workbench.support.errors import InputError
from workbench.support.text import count

_RUNTIME = "litert"


class Quantizer:
    """A context manager. `timeout` applies to each answer of the tool and of LiteRT."""

    def __init__(
        self,
        source: Target,
        scenario: Scenario | None = None,
        *,
        samples_for: Target | None = None,
        devices: Sequence[str] = (),
        pin: bool = False,
        hold_out: float = 0,
        timeout: float = DEFAULT_TIMEOUT,
        stage: Stage = quietly,
    ) -> None:
        scenario = scenario or Scenario()
        self.source, self.model = source, in_float32(source.model)
        _check_float(source, self.model)
        self.devices, self.pins = [*dict.fromkeys(map(parse_device, devices))], pin
        signature = find_signature(source, scenario.signature)
        self.graph_index = signature.graph if signature else 0
        self.calibration = Calibration(source, scenario, hold_out, samples_for)
        self.runtime, self.stage = open_runtime(_RUNTIME, timeout=timeout), stage
        self._one_sample = Scenario(samples=1, signature=scenario.signature)
        self._timeout, self._stack = timeout, ExitStack()
        self._subjects: dict[frozenset[tuple[Place, Bounds]], _Subject] = {}

    def __enter__(self) -> Self:
        self._stack.enter_context(self.runtime)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def plan(
        self,
        scheme: str,
        overrides: Sequence[str] = (),
        ranges: Sequence[str] = (),
        method: str = "minmax",
    ) -> Plan:
        """From the options as `workbench quantize` takes them."""
        return make_plan(self.source.model, self.graph_index, scheme, overrides, ranges, method)

    def build(self, plan: Plan) -> Built:
        """Suited to the devices as far as can be, and pinned if that was asked for."""
        built = suited(pinnable(plan) if self.pins else plan, self.draft)
        built = pinned(built, plan) if self.pins else built
        if (refusal := self._refusal(built.target)) and not self._refusal(self.source):
            return built.failing(refusal)
        return built

    def draft(self, plan: Plan) -> Built:
        """Just as the plan says."""
        original, subject = self.source.model, self._subject(plan.ranges)
        model, notes = subject.model, list[str]()
        if quantizes := plan.scheme is not FLOAT or plan.overrides:
            with QUANTIZER.blamed():
                model, notes = subject.quantized(plan)
        operators = list(treatments(original, model, plan))
        warnings = list(unheeded_ranges(self.model, model, plan))
        target = self.source
        if quantizes or plan.ranges or self.devices or any(g.folded for g in original.graphs):
            model = with_versions(restored(without_halves(model, original), original))
            target = Target.of(model, self.source.name)
        return Built(plan, target, operators, self.devices, notes, warnings)

    @cached_property
    def driver(self) -> Driver:
        return self._stack.enter_context(QUANTIZER.opened(self.source.spelling, self._timeout))

    def _refusal(self, target: Target) -> str | None:
        """Why LiteRT does not load it, which no rule of `lint` need foresee."""
        workload = prepare(target, self._one_sample, every_operand=False)
        try:
            with self.runtime.open(workload.job) as session:
                session.run(workload.samples.read(0, 1), 1)
        except (Refusal, Crash) as failure:
            # A kernel may well refuse a random value, such as a divisor of zero.
            return None if "failed to invoke" in str(failure) else str(failure)
        return None

    def _subject(self, ranges: Mapping[Place, Bounds]) -> "_Subject":
        graphs = self.model.graphs
        clips = {(at, i): ends for (at, i), ends in ranges.items() if i in graphs[at].constants}
        if (key := frozenset(clips.items())) not in self._subjects:
            model = labelled(clipped(self.model, clips))
            self._subjects[key] = _Subject(self, model, f"float-{len(self._subjects)}.tflite")
        return self._subjects[key]


class _Subject:
    """The float model as the tool gets it, with what was measured on it."""

    def __init__(self, quantizer: Quantizer, model: Model, name: str) -> None:
        self.model, self._quantizer, self._name = model, quantizer, name
        self._layers = layers_of(model)

    def quantized(self, plan: Plan) -> tuple[Model, list[str]]:
        """Still with labels for names, and the notes on it."""
        driver, widened, unfitted = self._quantizer.driver, [], []
        ranges = self._ranges(plan) if plan.needs_calibration else {}
        request = {
            "do": "quantize",
            "model": self._file,
            "rules": rules_for(self.model, plan),
            "ranges": {name: [end.tolist() for end in ends] for name, ends in ranges.items()},
        }
        driver.ask(request)

        def refit(stored: Stored) -> Rounded:
            fitted = self._fitter.rounded(stored) if plan.method == "best" else stored.rounded
            safe = within_range(stored, rounded := fitted or stored.rounded)
            widened.append(int((safe.scales != rounded.scales).sum()))
            unfitted.append(fitted is None)
            return safe

        result = read_model(driver.result(), f"{QUANTIZER.title}'s result")
        result = with_integer_state(refitted(with_positive_blocks(result), self._layers, refit))
        return result, _notes(sum(widened), sum(unfitted))

    @cached_property
    def _file(self) -> str:
        (self._quantizer.driver.folder / self._name).write_bytes(write_model(self.model))
        return self._name

    @cached_property
    def _extremes(self) -> Ranges:
        quantizer = self._quantizer
        return quantizer.calibration.extremes(quantizer.driver, self.model, self._file)

    @cached_property
    def _fitter(self) -> Fitter:
        quantizer = self._quantizer
        workload = quantizer.calibration.workload
        return Fitter(self.model, self._layers, workload, quantizer.runtime, quantizer.stage)

    def _ranges(self, plan: Plan) -> Ranges:
        ranges = dict(self._extremes)
        chosen = self._fitter.ranges(plan) if plan.method == "best" else {}
        for place, (low, high) in {**chosen, **plan.ranges}.items():
            if (name := label(*place)) in ranges:
                ranges[name] = (
                    np.full_like(ranges[name][0], low),
                    np.full_like(ranges[name][1], high),
                )
        return ranges


def _notes(widened: int, unfitted: int) -> list[str]:
    notes = {
        f"Widened {count(widened, 'weight scale')}, so that no bias or sum can overflow.": widened,
        f"The weights of {count(unfitted, 'layer')} were rounded as by minmax: they are shared, "
        "transposed, or not reached by the samples.": unfitted,
    }
    return [note for note, applies in notes.items() if applies]


def _check_float(source: Target, model: Model) -> None:
    graphs = model.graphs
    schemes = {scheme_of(g, op) for g in graphs for op in g.ops if op.code not in CONVERSIONS}
    if any(graph.folded for graph in graphs):
        problem = "its weights are already packed, behind DEQUANTIZE or DENSIFY"
    elif FLOAT not in schemes:
        problem = "it has no float operator" + "; it is already quantized" * any(schemes)
    else:
        return
    raise InputError(f"{source.spelling}: {problem}. Start from the float32 model.")
