"""What some tests need from the machine. They skip without it, unless CI requires it."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CORPUS = Path(os.environ.get("WORKBENCH_CORPUS", ROOT.parent / "shared" / "corpus"))


def need(present, what, group="tools"):
    """Skip unless `present`; fail instead if WORKBENCH_REQUIRE lists the group."""
    if not present:
        if group in os.environ.get("WORKBENCH_REQUIRE", "").split(","):
            pytest.fail(f"required here, but missing: {what}")
        pytest.skip(f"needs {what}")


def corpus(relative=""):
    need(CORPUS.is_dir(), "the public corpus; set WORKBENCH_CORPUS to its folder", "corpus")
    return CORPUS / relative


def corpus_files(pattern):
    """Relative paths to parametrize over and hand to `corpus`; a stand-in if there is none."""
    return sorted(str(path.relative_to(CORPUS)) for path in CORPUS.glob(pattern)) or [pattern]
