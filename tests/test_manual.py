"""The manual as a whole."""

import os
import re
import sys
from pathlib import Path

import pytest

from kernels_ref.registry import rule_names
from tests.support.needs import ROOT
from tests.support.tutorial import follow

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])


def links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`(?!\])", "", page.read_text(), flags=re.DOTALL)
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for link in links(page):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_index_has_every_page():
    index = ROOT / "docs/README.md"
    listed = {(index.parent / link).resolve() for link in links(index)}
    assert listed == set(ROOT.glob("docs/**/*.md")) - {index}


def test_every_rule_is_defined():
    pages = ("glossary.md", "reference/operators.md")
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    assert [name for name in rule_names() if f"`{name}`" not in text] == []


@pytest.mark.slow
def test_the_tutorials_commands_give_what_it_shows(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert follow(tmp_path, {**os.environ, "PATH": path}) == 8
