"""The profile format."""

import json
from pathlib import Path

import pytest

from kernels_ref.arithmetic import Arithmetic
from tests.support.cli import workbench
from workbench.commands.probe.regenerate import SHIPPED
from workbench.commands.probe.table import render
from workbench.runtimes.profiles.profile import (
    SHIPPED_FOLDER,
    load_profile,
    profile_text,
    shipped_names,
)
from workbench.support.errors import InputError
from workbench.support.text import WIDTH

FORMAT_1 = Path(__file__).with_name("format_1.json")


def test_a_format_1_profile_is_read_and_written_back_unchanged():
    profile = load_profile(str(FORMAT_1))
    assert profile.entries[5].fits == [Arithmetic("double_up", "double", 8, "channels")]
    assert profile_text(profile) == FORMAT_1.read_text()


def test_the_table_shows_each_kind_of_entry():
    lines = [" ".join(line.split()) for line in render(load_profile(str(FORMAT_1)))]
    assert lines[0] == "litert-builtin@ssh:board 2.4.1 on aarch64"
    assert {
        "int8 per-channel single 7,938 380",
        "int8 per-channel; one row double_up 3,969 741",
        "int8 single = fp32 100 -",
        "uint8 refused 0 -",
        "int8 unexplained 7,938 7",
        "int8 per-channel double_up+double per 8 channels 7,938 174",
    } <= set(lines)


def test_exactly_the_profiles_that_can_be_regenerated_are_shipped():
    assert shipped_names() == sorted(SHIPPED)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_profile_is_as_the_probe_wrote_it_and_fits_a_terminal(name):
    profile = load_profile(name)
    assert profile.runtime == SHIPPED[name]
    assert profile.machine == {"pi": "aarch64", "ar": "armv7l"}.get(name[:2], "x86_64")
    assert profile_text(profile) == (SHIPPED_FOLDER / f"{name}.json").read_text()
    assert all(len(line) <= WIDTH and "..." not in line for line in render(profile))


def _changed(old, new):
    assert old in FORMAT_1.read_text()
    return FORMAT_1.read_text().replace(old, new, 1)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (FORMAT_1.read_text()[:300], "a profile is JSON"),
        ("[]", "not a profile"),
        (_changed('"schema": 1', '"schema": 2'), "Upgrade"),
        (json.dumps({"schema": 1}), "missing required field `runtime`"),
        (_changed('"single"', '"singel"'), r'entries\[0\] names the rule "singel".*"single"'),
        (_changed('"single"', '"table16"'), "which CONV_2D does not have"),
        (_changed('"leftover": "double"', '"leftover": ""'), r'entries\[5\] names the rule ""'),
        (_changed('"fp32"}', '"fp33"}'), 'names the rule "fp33"'),
        (_changed('"width": 8', '"width": 0'), '"width" must be one of'),
        (
            _changed('"channels"', '"rows"'),
            r"entries\[5\].fits\[0\].axis: .* Choose from channels, elements",
        ),
        (_changed('"CONV_2D"', '"CONV2D"'), 'no reference kernel.*"CONV_2D"'),
        (_changed('"uint8"', '"int8"'), r"entries\[3\] repeats"),
        (_changed('"traits"', '"trait"'), 'unknown field "trait"'),
    ],
    ids=lambda value: value[:20] if len(value) < 60 else "",
)
def test_a_malformed_profile_is_refused_with_the_place(text, complaint, tmp_path):
    (path := tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=f"bad.json: .*{complaint}"):
        load_profile(str(path))


@pytest.mark.parametrize(
    ("name", "advice"),
    [("pi4-bultin", "pi4-builtin"), ("", "shipped ones are"), ("gone.json", "cannot read")],
)
def test_a_missing_profile_says_the_way_out(name, advice):
    with pytest.raises(InputError, match=advice):
        load_profile(name)


def test_an_unknown_rule_is_exit_2(tmp_path):
    (path := tmp_path / "a@b.json").write_text(_changed('"single"', '"triple"'))
    done = workbench("diff", "Quant_Conv2D_I8_000", "--runtime", f"profile:{path}", expect=2)
    assert '"triple"' in done.stderr
