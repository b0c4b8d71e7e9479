"""A model's accuracy on each runtime: against labels, against its float model, or both."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

import numpy as np

from flatbuf.dtype import Array
from workbench.accuracy.classifier import Classifier, find_classifier, labelled_classifier
from workbench.accuracy.interface import on_same_samples
from workbench.accuracy.labels.reading import LabelsLike, files_of, read_labels
from workbench.accuracy.measures import Share, reaches
from workbench.accuracy.reals import step_of
from workbench.accuracy.scoring import Outputs, Score, batch_size, outputs_of
from workbench.inputs.scenario import DEFAULT_TIMEOUT, FilePath, Progress
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload
from workbench.reports.evaluation import Disagreement, Evaluation, OutputError, Scores
from workbench.runtimes.base import Runtime
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.failures import refuses_the_model
from workbench.support.errors import InputError, RuntimeFailure
from workbench.support.text import percent

FLOAT_RUNTIME = "litert"
RANDOM_SAMPLES = (
    "The accuracy figures are for random samples, and say little about real ones. "
    "Give those with --input."
)


@dataclass(frozen=True, kw_only=True)
class Least:
    """What a model must reach. The shares are in percent."""

    top1: float | None = None
    agreement: float | None = None
    snr: float | None = None

    def __post_init__(self) -> None:
        for name, least in (("top-1", self.top1), ("agreement", self.agreement)):
            # Nobody asks for 0.9%, and a gate that was meant to be 90% would pass anything.
            if least is not None and not (least == 0 or 1 < least <= 100):
                raise InputError(f"The least {name} is in percent, such as 90, and not {least:g}.")

    def in_words(self) -> Iterator[str]:
        for name, least, unit in (
            ("a top-1", self.top1, "%"),
            ("an agreement", self.agreement, "%"),
            ("a signal to noise", self.snr, " dB"),
        ):
            if least is not None:
                yield f"{name} of at least {least:g}{unit}"

    def shortfalls(self, run: Scores) -> Iterator[str]:
        shares = ("Top-1", run.top1, self.top1), ("Agreement", run.agreement, self.agreement)
        for name, share, least in shares:
            if least is not None and share is not None and not reaches(share, least):
                shown = f"{np.floor(1e4 * share + 1e-6) / 100:g}%"  # Never rounded up to the least.
                yield f"{name} on {run.runtime} is {shown}, below the least of {least:g}%."
        for output in run.outputs if self.snr is not None else ():
            noise = output.noise
            snr = noise.snr_db if noise.snr_db is not None else -inf if noise.rms else inf
            if self.snr is not None and (noise.non_finite or not snr >= self.snr):
                has = "has NaN or infinity" if noise.non_finite else f"is at {snr:.2f} dB"
                yield f'"{output.key}" on {run.runtime} {has}; the least is {self.snr:g} dB.'


@dataclass(frozen=True, eq=False)
class Exam:
    """A workload, and what its outputs are marked against."""

    workload: Workload
    classifier: Classifier | None
    labels: Array | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        workload: Workload,
        labels: LabelsLike | None = None,
        classes: FilePath | None = None,
        scores: str | None = None,
    ) -> "Exam":
        graph = workload.job.graph
        if labels is None and classes:
            raise InputError(f"{classes}: the classes' names serve only labels. Add --labels.")
        if labels is None:
            return cls(workload, find_classifier(graph, scores))
        try:
            classifier = labelled_classifier(graph, scores)
        except InputError as error:
            raise InputError(f"{workload.target.spelling}: {error}") from None
        read = read_labels(labels, workload.samples, classifier.classes, classes)
        return cls(workload, classifier, read.classes, read.notes)

    def check(self, least: Least, *, has_baseline: bool) -> None:
        """A gate that nothing could fail is refused."""
        name = self.workload.target.spelling
        if least.top1 is not None and self.labels is None:
            raise InputError(f"{name}: a least top-1 needs labels.")
        if (least.agreement, least.snr) != (None, None) and not has_baseline:
            raise InputError(f"{name}: a least agreement or signal to noise needs a float model.")
        if least.agreement is not None and not self.classifier:
            raise InputError(
                f"{name}: it has no classes to agree on. Ask for a least signal to noise instead."
            )

    @cached_property
    def batch(self) -> int:
        return batch_size(self.workload)

    def score(self) -> Score:
        return Score(self.classifier, self.labels)

    def figures(self, runtime: str, score: Score) -> Scores:
        graph = self.workload.job.graph
        ends = {graph.outputs[position]: tally for position, tally in score.noise.items()}
        top1, top5, agreement = score.top1, score.top5, score.agreement
        return Scores(
            runtime=runtime,
            top1=top1.fraction if top1 else None,
            top1_interval=top1.interval if top1 else None,
            top5=top5.fraction if top5 else None,
            top5_interval=top5.interval if top5 else None,
            top1_by_class=self._by_class(score.decided),
            agreement=agreement.fraction if agreement else None,
            agreement_interval=agreement.interval if agreement else None,
            outputs=[
                OutputError(graph.keys[index], tally.figures(step_of(graph.tensors[index])))
                for index, tally in ends.items()
            ],
        )

    def disagreements(self, entrants: Mapping[str, "Entrant"]) -> list[Disagreement]:
        scores = {name: each.score for name, each in entrants.items() if not each.error}
        decided = {name: x for name, score in scores.items() if (x := score.decided) is not None}
        if not decided:
            return []
        files, rows = files_of(self.workload.samples), np.stack(list(decided.values()))
        has_own_file = len(set(files)) > 1
        return [
            Disagreement(
                sample,
                files[sample] if has_own_file else None,
                None if self.labels is None else int(self.labels[sample]),
                dict(zip(decided, rows[:, sample].tolist(), strict=True)),
            )
            for sample in np.flatnonzero((rows != rows[0]).any(0)).tolist()
        ]

    def doubts(self, score: Score) -> Iterator[str]:
        if self.workload.samples.seed is not None:
            yield RANDOM_SAMPLES
        if (
            self.labels is None
            or (decided := score.decided) is None
            or len(decided) < len(self.labels)
        ):
            return
        right = Share.of(decided == self.labels)
        for shift in (1, -1):
            if (shifted := Share.of(decided == self.labels + shift)).interval[0] > max(
                0.3, 2 * right.interval[1]
            ):
                yield (
                    f"With {shift:+} on every label, top-1 would be {percent(shifted.fraction)}. "
                    "Does only one of the model and the labels count a background class?"
                )

    def _by_class(self, decided: Array | None) -> list[float | None]:
        if self.labels is None or decided is None or not self.classifier:
            return []
        hits, totals = (
            np.bincount(x, minlength=self.classifier.classes).tolist()
            for x in (self.labels[decided == self.labels], self.labels)
        )
        return [hit / total if total else None for hit, total in zip(hits, totals, strict=True)]


class Entrant:
    """One model on one runtime. If that fails, the others go on."""

    def __init__(self, exam: Exam, workload: Workload, runtime: Runtime) -> None:
        self.exam, self.name = exam, runtime.name
        self.outputs = outputs_of(workload, runtime, exam.batch, like=exam.workload.job)
        self.score, self.error = exam.score(), ""
        self.has_refused = False
        """The model itself, as it would with any amount of memory."""

    def advance(self, baseline: Outputs | None = None) -> Outputs | None:
        try:
            outputs = next(self.outputs, None)
        except RuntimeFailure as failure:
            outputs, self.error = None, str(failure)
            self.has_refused = refuses_the_model(failure)
        if outputs:
            self.score.add(outputs, baseline)
        return outputs

    def figures(self) -> Scores:
        if self.error:
            return Scores(runtime=self.name, error=self.error)
        return self.exam.figures(self.name, self.score)


def run_together(
    entrants: Sequence[Entrant], baseline: Entrant | None, progress: Progress | None
) -> None:
    """A batch at a time, so that no outputs need be kept."""
    batch, total = entrants[0].exam.batch, entrants[0].exam.workload.samples.count
    with ExitStack() as stack:
        for entrant in filter(None, (*entrants, baseline)):
            stack.callback(entrant.outputs.close)
        for done in range(0, total, batch):
            outputs = baseline.advance() if baseline else None
            for entrant in entrants:
                entrant.advance(outputs)
            if progress:
                progress(min(done + batch, total), total)


def evaluation_of(
    exam: Exam,
    runtimes: Sequence[Runtime],
    float_model: Target | None,
    least: Least,
    *,
    are_default: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> Evaluation:
    """If the runtimes `are_default`, those that refuse the model are left out, unless all do."""
    workload, graph = exam.workload, exam.workload.job.graph
    exam.check(least, has_baseline=float_model is not None)
    entrants, floating = {each.name: Entrant(exam, workload, each) for each in runtimes}, None
    with open_runtime(FLOAT_RUNTIME, timeout=timeout) as runtime:
        if float_model:
            floating = Entrant(exam, on_same_samples(workload, float_model), runtime)
        run_together(list(entrants.values()), floating, progress)
    first = min(entrants.values(), key=lambda entrant: bool(entrant.error))
    left_out = [x for x in entrants.values() if x.has_refused and are_default and not first.error]
    runs = [entrant.figures() for entrant in entrants.values() if entrant not in left_out]
    omissions = (f"{x.name} is left out: {' '.join(x.error.split())}" for x in left_out)
    return Evaluation(
        model=workload.target.name,
        sha256=workload.target.sha256,
        samples=workload.samples.count,
        scores=graph.keys[graph.outputs[exam.classifier.position]] if exam.classifier else None,
        classes=exam.classifier.classes if exam.classifier else None,
        decisions=exam.classifier.rows if exam.classifier else 0,
        runs=runs,
        float_model=float_model.name if float_model else None,
        float_run=floating.figures() if floating else None,
        disagreements=exam.disagreements(entrants),
        required=list(least.in_words()),
        shortfalls=[text for run in runs for text in least.shortfalls(run)],
        notes=[*workload.samples.notes, *exam.notes],
        warnings=[*workload.warnings, *omissions, *exam.doubts(first.score)],
    )
