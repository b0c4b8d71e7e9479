"""What `pin` returns. The report is also its JSON."""

from dataclasses import dataclass, field

from workbench.pinning.proof.records import OperatorProof, Proof
from workbench.pinning.rewriting.draft import Change
from workbench.reports.report import ModelInfo


@dataclass(frozen=True)
class Difference:
    """Between two runs of one output, over all samples, in steps or a float output's own units."""

    elements: int
    """How many differ."""
    largest: float
    rms: float
    top1: int | None
    """The samples whose largest element is another. None unless the output is a row of scores."""


@dataclass(frozen=True)
class OutputCost:
    name: str
    unit: str
    """"steps", or "" for an output that is not quantized."""
    elements: int
    error: Difference
    """The pinned model against the original, on the first runtime."""
    before: Difference | None
    """The original, between the first runtime and the one that is furthest from it."""
    after: Difference | None
    """The same for the pinned model. Both are None if only one runtime ran."""


@dataclass(frozen=True)
class Cost:
    samples: int
    generated: bool
    """Whether the samples are random ones, and not the user's."""
    runtimes: list[str]
    outputs: list[OutputCost]
    unchecked: list[str]
    """Why a runtime or an output is left out."""
    failures: list[str]
    """Where the original runs, and the pinned model fails or gives another shape."""


@dataclass(frozen=True, kw_only=True)
class PinReport:
    schema: int = 1
    passed: bool
    """Every operator is proved, and the runtimes that were tried bear that out."""
    model: ModelInfo
    pinned: ModelInfo
    margin: bool
    operators: list[OperatorProof]
    """Of the pinned model."""
    changes: list[Change]
    added_operators: list[str]
    """The types that the original lacks. TFLite Micro's resolver must register them."""
    notes: list[str]
    warnings: list[str]
    size_before: int
    size_after: int
    cost: Cost

    @property
    def proof(self) -> Proof:
        return Proof(tuple(self.operators))


@dataclass(frozen=True)
class PinResult:
    content: bytes = field(repr=False)
    """The pinned .tflite file."""
    report: PinReport
