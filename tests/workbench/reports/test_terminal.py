import subprocess
import unicodedata
from dataclasses import replace

import pytest

from flatbuf.tflite.writer import write_model
from tests.support import judging, reports
from tests.support.cli import workbench
from workbench.inputs.blocks import Block
from workbench.reports import terminal
from workbench.reports.layout import command_lines


def columns(line):
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line)


def fitting_lines(report, **options):
    lines = terminal.render(report, **options).splitlines()
    assert max(map(columns, lines)) <= 100
    return lines


def test_the_main_recipe_is_plain_and_fits_one_screen_with_the_conclusion_first():
    lines = workbench("diff", "Quant_DepthwiseConv2D_I8_000").stdout.splitlines()
    assert lines[0].startswith("PASS  Every bit is explained")
    assert len(lines) <= 36
    assert all(line.isascii() and line.isprintable() and len(line) <= 100 for line in lines)


@pytest.mark.slow
def test_84_operators_take_few_lines():
    assert len(fitting_lines(reports.mobilenet())) <= 55
    assert len(fitting_lines(reports.mobilenet(), verbose=True)) > 84 * 4


def test_a_finding_follows_the_conclusion():
    lines = fitting_lines(reports.report_of(reports.Faulty("faulty")))
    assert lines[0] == "FAIL  No known arithmetic explains 1 result."
    at = lines.index('unexplained on faulty: operator 3 CONV_2D -> "head/conv"')
    assert at < 10
    assert lines[at + 1].startswith("  18 of 432 elements differ, by up to 5 steps")


def test_a_block_sums_what_it_introduced_and_shows_what_it_hands_on():
    report = reports.failing()
    _, conv, add, _ = report.runs[0].produced
    introduced = conv.introduced.mismatches + add.introduced.mismatches
    assert 0 < introduced != add.accumulated.mismatches
    line = next(line for line in fitting_lines(report) if line.startswith("  body "))
    assert line.split()[-4::2] == [str(introduced), str(add.accumulated.mismatches)]


def test_of_many_blocks_the_worst_are_shown():
    run = reports.failing().runs[1]
    rows = [replace(run.produced[3 * (n == 20)], index=n, op_index=n) for n in range(30)]
    blocks = [Block(f"block{n}", [n], [], [n], [], []) for n in range(30)]
    report = replace(reports.failing(), runs=[replace(run, operands=rows)], blocks=blocks)
    shown = [line.split()[0] for line in fitting_lines(report) if "faulty  " in line]
    assert shown[1:9] == [f"block{n}" for n in (*range(7), 20)]
    assert "block29" in terminal.render(report, verbose=True)


@pytest.mark.parametrize(
    ("runtime", "line"),
    [
        ("litert-builtin", "single/fp32"),
        ("litert-builtin@qemu:pi4", "rules: double_up/offset_up/single/fp32"),
    ],
)
def test_a_tight_table_moves_rules_and_never_cuts_them(runtime, line):
    report = reports.passing()
    run = replace(report.runs[1], runtime=runtime)
    rules = ["double_up", "offset_up", "single", "fp32"]
    rows = [replace(row, rules=rules) for row in run.produced]
    lines = fitting_lines(replace(report, runs=[replace(run, operands=rows)]))
    assert "..." not in "".join(lines)
    assert line in map(str.strip, lines)


def test_a_long_failure_is_cut_short_unless_verbose():
    report = reports.failing()
    report = replace(report, runs=[replace(report.runs[2], message="word " * 500 + "end")])
    assert len(fitting_lines(report)) < 12
    assert fitting_lines(report, verbose=True)[-1].endswith("end")


@pytest.mark.parametrize("verbose", [False, True])
@pytest.mark.parametrize("name", [*reports.HOSTILE, "名前" * 90, "x" * 500])
def test_names_stay_text_and_fit(name, verbose):
    lines = fitting_lines(reports.hostile(name), verbose=verbose)
    assert all(line.isprintable() and not line.startswith("PASS") for line in lines)
    assert reports.spelled(name)[:12] in lines[0] + lines[1]


def test_diff_prints_no_escape_from_a_model_file_on_either_stream(tmp_path):
    path = tmp_path / "\x1b[31m.tflite"
    path.write_bytes(write_model(reports.network([f"{n}/x" for n in reports.HOSTILE[3:]])))
    options = "--runtime=ref:single", "--blocks=prefix", "--tolerance=\x1b[0m=1", "--verbose"
    done = workbench("diff", path, *options)
    assert "\\x1b[2J" in done.stdout
    assert "\\x1b[0m" in done.stderr
    assert (done.stdout + done.stderr).replace("\n", "").isprintable()


def test_the_shell_reads_a_folded_command_as_the_same_words():
    words = ["it's $HOME; `x`", "long/" * 60, "名前" * 60, *["--option=value"] * 9]
    quoted = " ".join("'" + word.replace("'", "'\\''") + "'" for word in words)
    lines = command_lines(f"printf '%s\\n' {quoted}", "    ")
    echoed = subprocess.run(["sh", "-c", "\n".join(lines)], capture_output=True, check=True)
    assert max(map(columns, lines)) <= 100
    assert echoed.stdout.decode().splitlines() == words


def test_a_name_too_long_for_its_table_is_given_whole():
    report = judging.report("Quant_DepthwiseConv2D_I8_000", ["ref"], samples=1)
    longest = max((row.key for row in report.runs[0].operands), key=len)
    assert len(longest) >= 100
    assert longest in terminal.render(report).replace("\n  ", "")


def test_a_failure_that_is_cut_short_keeps_its_way_out():
    report, advice = reports.failing(), "Repair it with: workbench setup micro"
    failed = replace(
        report.runs[2], message="micro could not start:" + "\n  noise" * 8 + f"\n{advice}"
    )
    assert fitting_lines(replace(report, runs=[failed]))[-2:] == [
        "  ... --verbose shows the rest.",
        f"  {advice}",
    ]
