"""What changed between two models, in their files and in what they give."""

from dataclasses import replace

import numpy as np

from workbench.accuracy.builds import BuildPair, pair_builds
from workbench.accuracy.evaluation import Entrant, Exam, Least, run_together
from workbench.accuracy.interface import input_misfit, matching_graph, on_same_samples
from workbench.accuracy.labels.reading import LabelsLike, implied_labels
from workbench.accuracy.scoring import output_misfit
from workbench.accuracy.stand_ins import with_stand_ins
from workbench.commands.compare.drift import SAMPLES, drift
from workbench.commands.compare.files import changes
from workbench.inputs.scenario import DEFAULT_TIMEOUT, FilePath, Progress, Scenario
from workbench.inputs.targets import Target, TargetLike, load_target
from workbench.inputs.workload import Workload, prepare
from workbench.linting.footprint.estimate import footprint
from workbench.reports.changes import Build, Comparison
from workbench.runtimes.catalog import open_runtime
from workbench.support.text import count


def compare(
    old: TargetLike,
    new: TargetLike,
    scenario: Scenario | None = None,
    *,
    runtime: str = "litert",
    labels: LabelsLike | None = None,
    classes: FilePath | None = None,
    scores: str | None = None,
    min_top1: float | None = None,
    min_agreement: float | None = None,
    min_snr: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> Comparison:
    """List what changed from `old` to `new`, and run both on the same samples.

    Stored integers among the samples are on `old`'s scale, or on `new`'s if `old` takes floats.
    The other arguments are those of `evaluate`, with `old` in the float model's place.
    Raises `InputError` for a bad file or argument. A runtime's failure is part of the result.
    """
    scenario = scenario or Scenario()
    least = Least(top1=min_top1, agreement=min_agreement, snr=min_snr)
    before, after = (load_target(target, fillers=scenario.fillers) for target in (old, new))
    declared = prepare(after, Scenario(signature=scenario.signature), every_operand=False)
    builds = pair_builds(replace(declared.job, sequence=scenario.sequence), before.model)
    with np.errstate(all="ignore"):
        found = Comparison(
            old=_build(before, matching_graph(declared.job, before.model)),
            new=_build(after, declared.job.graph_index),
            changes=list(dict.fromkeys(changes(declared.job, before.model, builds))),
            required=list(least.in_words()),
        )
    misfit = input_misfit(declared, before)
    if misfit := misfit or output_misfit(declared.job, on_same_samples(declared, before)):
        unmet = [f"There is no figure to hold against that: {misfit}"] * bool(found.required)
        return replace(found, warnings=[f"The two were not run. {misfit}"], shortfalls=unmet)
    theirs, ours, given = _on_one_set(before, after, builds, scenario)
    if labels is None:
        labels = implied_labels(scenario, given.samples, classes, min_top1)
    exam = Exam.of(ours, labels, classes, scores)
    exam.check(least, has_baseline=True)
    with (
        open_runtime(runtime, timeout=timeout) as first,
        open_runtime(runtime, timeout=timeout) as second,
    ):
        entrants = {"old": Entrant(exam, theirs, first), "new": Entrant(exam, ours, second)}
        run_together([entrants["new"]], entrants["old"], progress)
    with ours.blamed(), np.errstate(all="ignore"):
        operands, untraced = drift(builds, theirs.samples, ours.samples)
    figures = entrants["new"].figures()
    gaps = [f"{count(untraced, 'operand')} of {after.name} could not be traced."] * bool(untraced)
    return replace(
        found,
        old=replace(found.old, scores=entrants["old"].figures()),
        new=replace(found.new, scores=figures),
        samples=given.samples.count,
        agreement=figures.agreement,
        disagreements=exam.disagreements(entrants),
        first_departure=next((d for d in operands if d.noise.rms or d.noise.non_finite), None),
        drift=operands,
        drift_samples=min(SAMPLES, given.samples.count),
        shortfalls=list(least.shortfalls(figures)),
        notes=[*given.samples.notes, *exam.notes],
        warnings=[*dict.fromkeys([*given.warnings, *exam.doubts(entrants["new"].score)]), *gaps],
    )


def _build(target: Target, graph: int) -> Build:
    size = footprint(target.model, len(target.content))
    return Build(
        name=target.spelling,
        sha256=target.sha256,
        operators=len(target.model.graphs[graph].ops),
        file_bytes=size.flash_bytes,
        arena_bytes=size.arena_bytes,
        macs=size.macs,
    )


def _on_one_set(
    old: Target, new: Target, builds: BuildPair, scenario: Scenario
) -> tuple[Workload, Workload, Workload]:
    """The old model's workload, the new one's, and whichever of the two reads the samples."""
    takes_integers = [
        any(graph.tensors[index].is_quantized for index in graph.inputs)
        for graph in (builds.old.graph, builds.new.graph)
    ]
    reader, other = (new, old) if takes_integers == [False, True] else (old, new)
    given = with_stand_ins(prepare(reader, scenario, every_operand=False))
    relayed = on_same_samples(given, other)
    return (given, relayed, given) if reader is old else (relayed, given, given)
