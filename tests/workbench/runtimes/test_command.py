"""`exec:COMMAND`, with the example program on the real LiteRT, and with shell scripts."""

import shlex
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.support.needs import ROOT
from tests.support.troubles import (
    assert_is_chain,
    chain,
    eventually,
    is_running,
    job_for,
    refused,
    script,
    svdf,
    trace_of,
)
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.failures import Crash, Refusal, Timeout
from workbench.support.errors import RuntimeFailure

EXAMPLE = f"exec:{shlex.join([sys.executable, str(ROOT / 'examples/exec/run_litert.py')])}"


def scripted(folder, body, arguments="", **options):
    path = script(folder / "my board/run@1", body)
    return open_runtime(f"exec:{shlex.quote(str(path))} {arguments}", **options)


def test_the_example_shows_every_operand_and_passes_on_a_refusal():
    with open_runtime(EXAMPLE) as runtime:
        assert_is_chain(trace_of(runtime, chain(), samples=3))
        with pytest.raises(Refusal, match="NoSuchOperator"):
            trace_of(runtime, refused())


@pytest.mark.slow
@pytest.mark.parametrize(("sequence", "sums"), [(False, [1, 2, 4]), (True, [1, 3, 7])])
def test_state_is_carried_only_in_a_sequence_and_then_across_batches(sequence, sums):
    x = np.array([1, 2, 4], np.float32).reshape(3, 1, 1)
    with open_runtime(EXAMPLE).open(job_for(svdf(), sequence=sequence)) as session:
        traces = session.run({0: x[:2]}, 2), session.run({0: x[2:]}, 1)
    assert [y for trace in traces for y in trace.values[5].ravel()] == sums
    assert traces[1].values[1].sum() == 3 * sequence
    assert traces[1].updated[1].sum() == sums[2]


@pytest.mark.parametrize(
    ("body", "kind", "said"),
    [
        ("kill -SEGV $$", Crash, "killed by SIGSEGV"),
        ("echo hard fault; exit 1", Crash, "status 1.\n  hard fault"),
        ("echo no ADD >&2; exit 2", Refusal, "refused the model:\n  no ADD"),
        ("echo no probe; exit 3", RuntimeFailure, "cannot reach its device:\n  no probe"),
        ("true", Crash, "wrote 0 bytes of outputs in place of 48"),
        ('head -c 47 "$2" >"$3"', Crash, r"47 bytes of outputs in place of 48 \(24 for each of 2"),
        ('cat "$2" "$2" >"$3"', Crash, "96 bytes"),
        ('mkfifo "$3"', Crash, "wrote 0 bytes"),
    ],
)
def test_a_failure_is_told_by_its_kind(tmp_path, body, kind, said):
    with pytest.raises(RuntimeFailure, match=said) as caught:
        trace_of(scripted(tmp_path, body), chain())
    assert type(caught.value) is kind


def test_a_hang_is_stopped_with_its_children(tmp_path):
    hanging = scripted(tmp_path, f"sleep 600 & echo $! >{tmp_path}/pid; wait", timeout=1)
    with pytest.raises(Timeout, match="within 1 s"):
        trace_of(hanging, chain())
    eventually(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_firmware_with_the_model_built_in_gives_its_outputs_and_is_not_asked_for_more(tmp_path):
    body = f'echo >>{tmp_path}/calls; cp "$1" "$2"'
    x = np.ones((2, 2, 3), np.float32)
    with scripted(tmp_path, body, "{inputs} {outputs}").open(job_for(chain())) as session:
        traces = [session.run({0: x}, 2) for _ in range(2)]
    for trace in traces:
        assert (trace.values[2] == x).all()
        assert "48 bytes of outputs in place of 96" in trace.missing[1]
    assert len((tmp_path / "calls").read_text()) == 3


def test_the_command_is_split_and_never_meets_a_shell(tmp_path):
    body = f'printf "%s\\n" "$1" "$2" "$3" >{tmp_path}/seen; cp "$4" "$5"'
    runtime = scripted(tmp_path, body, "'a b;$(x)' >y -n={samples} {inputs} {outputs}")
    trace_of(runtime, chain(), every_operand=False)
    assert (tmp_path / "seen").read_text().splitlines() == ["a b;$(x)", ">y", "-n=2"]


def test_the_version_follows_the_program(tmp_path):
    versions = {scripted(tmp_path, body).open(job_for(chain())).info.version for body in "aab"}
    assert len(versions) == 2


def test_a_missing_program_is_a_missing_runtime():
    with pytest.raises(RuntimeFailure, match=r"the program \./no-such was not found"):
        trace_of(open_runtime("exec:./no-such"), chain())


def test_another_subgraph_is_given_as_the_first():
    model = replace(svdf(), graphs=(*svdf().graphs, *chain().graphs))
    with open_runtime(EXAMPLE).open(job_for(model, graph_index=1, every_operand=False)) as session:
        assert (session.run({0: np.full((1, 2, 3), 3, np.float32)}, 1).values[2] == 18).all()
