"""What changed between two files: as an app sees them, in each graph, and beside the graphs."""

from collections.abc import Iterator, Mapping

from flatbuf.model import Model
from kernels_ref.executor import Executor
from workbench.accuracy.builds import BuildPair, pair_graphs
from workbench.accuracy.interface import Side, matching_graph, paired_ends
from workbench.commands.compare.graphs import graph_changes
from workbench.commands.compare.tensors import format_difference
from workbench.inputs.job import Job
from workbench.reports.changes import Change
from workbench.support.text import count, dimensions, listed, shorten


def changes(job: Job, old: Model, builds: BuildPair) -> Iterator[Change]:
    """`job` has the new model, and `builds` pairs its graph."""
    yield from _ends(job, old, builds, "inputs")
    yield from _ends(job, old, builds, "outputs")
    yield from _signatures(old, job.model)
    yield from graph_changes(builds, job.graph_index)
    yield from _other_graphs(job, old)
    yield from _metadata(old, job.model)
    graph, theirs = job.graph, builds.old.graph
    inner = (pair.outputs.items() for pair in builds.pairs)
    names = {a: b for outputs in inner for a, b in outputs if a not in graph.outputs}
    if renamed := sum(graph.tensors[a].name != theirs.tensors[b].name for a, b in names.items()):
        yield Change("metadata", f"{count(renamed, 'operand')} renamed", size=0)


def _ends(job: Job, old: Model, builds: BuildPair, side: Side) -> Iterator[Change]:
    ours, theirs, partners = job.graph, builds.old.graph, paired_ends(job, old, side)
    new_ends, old_ends, noun = getattr(ours, side), getattr(theirs, side), side.removesuffix("s")
    for index in old_ends:
        if index not in partners.values():
            yield Change("interface", f'the {noun} "{shorten(theirs.keys[index], 32)}" is gone')
    for position, index in enumerate(new_ends):
        if index not in partners:
            yield Change("interface", f"a new {noun}", ours.keys[index])
            continue
        before, after = theirs.tensors[partners[index]], ours.tensors[index]
        shapes = [dimensions(t.shape_signature or t.shape) for t in (before, after)]
        found = format_difference(before, after)
        said = [found[0]] if found else []
        said += [" -> ".join(shapes)] * (shapes[0] != shapes[1])
        said += [f'was named "{shorten(before.name, 32)}"'] * (before.name != after.name)
        if old_ends[position : position + 1] != (partners[index],):
            said.append(f"was {noun} {old_ends.index(partners[index])}")
        if (source := builds.tensors.get(index, -1)) != partners[index] and source in old_ends:
            said.append(f'now gives what "{shorten(theirs.keys[source], 32)}" gave')
        if said:
            yield Change("interface", f"{noun} {position}: {', '.join(said)}", ours.keys[index])


def _signatures(old: Model, new: Model) -> Iterator[Change]:
    before, after = (
        {each.key: sorted(name for name, _ in (*each.inputs, *each.outputs)) for each in signatures}
        for signatures in (old.signatures, new.signatures)
    )
    for key in {**before, **after}:
        if key not in before or key not in after:
            yield Change(
                "interface", f'the signature "{key}" is {"new" if key in after else "gone"}'
            )
        elif before[key] != after[key]:
            names = f"{listed(before[key])} -> {listed(after[key])}"
            yield Change("interface", f'the names in the signature "{key}": {names}')


def _other_graphs(job: Job, old: Model) -> Iterator[Change]:
    """In their order, since only a signature names a graph reliably."""
    new, main = job.model, matching_graph(job, old)
    if len(old.graphs) != len(new.graphs):
        yield Change("operator", f"{count(len(old.graphs), 'subgraph')} -> {len(new.graphs)}")
    ours = [at for at in range(len(new.graphs)) if at != job.graph_index]
    theirs = [at for at in range(len(old.graphs)) if at != main]
    for a, b in zip(ours, theirs, strict=False):
        inputs = dict(zip(new.graphs[a].inputs, old.graphs[b].inputs, strict=False))
        for index, partner in inputs.items():
            if found := format_difference(
                old.graphs[b].tensors[partner], new.graphs[a].tensors[index]
            ):
                yield Change("quantization", found[0], new.graphs[a].keys[index], subgraph=a)
        yield from graph_changes(pair_graphs(Executor(new, a), Executor(old, b), inputs), a)


def _metadata(old: Model, new: Model) -> Iterator[Change]:
    if old.description != new.description:
        shown = (f'"{shorten(model.description, 36)}"' for model in (old, new))
        yield Change("metadata", f"description {' -> '.join(shown)}", size=0.5)
    if old.external_data != new.external_data:
        where = "after the flatbuffer, where TFLite Micro cannot read them" * new.external_data
        yield Change("metadata", f"the constants are now {where or 'inside the flatbuffer'}")
    yield from _entries("the entry", dict(old.metadata), dict(new.metadata))
    yield from _entries("the attached file", dict(old.attachments), dict(new.attachments))


def _entries(what: str, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> Iterator[Change]:
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            how = " -> ".join(_shown(entries.get(name)) for entries in (old, new))
            yield Change("metadata", f'{what} "{shorten(name, 32)}": {how}')


def _shown(content: bytes | None) -> str:
    if content is None:
        return "none"
    text = content.rstrip(b"\0").decode("latin-1")
    is_text = len(text) <= 24 and text.isascii() and text.isprintable()
    return f'"{text}"' if is_text else count(len(content), "byte")
