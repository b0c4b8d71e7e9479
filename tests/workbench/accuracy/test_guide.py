"""The accuracy guide's commands run, and print what the page shows."""

import re
import shlex
import shutil

import numpy as np
import pytest

from tests.support.cli import workbench
from tests.support.needs import ROOT, corpus
from tests.support.runtimes import need_runtime

PAGE = (ROOT / "docs/guides/accuracy.md").read_text()


def wording(text):
    """Without the figures, whose last digits depend on the CPU."""
    return " ".join(re.sub(r"\d[\d.,]*", "N", text).split())


@pytest.mark.slow
def test_following_the_guide_wins_the_accuracy_back(tmp_path):
    need_runtime("quantizer")
    clips = ((np.load(corpus("labelled/kws_clips.npy")) - 83.0) * 0.5847029).astype(np.float32)
    np.save(tmp_path / "calibration.npy", clips[:100])
    np.save(tmp_path / "clips.npy", clips[100:])
    np.savetxt(tmp_path / "labels.txt", np.loadtxt(corpus("labelled/kws_labels.txt"))[100:], "%d")
    shutil.copy(corpus("labelled/kws_float.tflite"), tmp_path / "float.tflite")

    for command, shown in re.findall(r"^\$ workbench (.*)\n((?:(?!\$|```).*\n)*)", PAGE, re.M):
        printed = workbench(*shlex.split(command), cwd=tmp_path).stdout
        for passage in shown.split("...\n"):
            assert wording(passage) in wording(printed)

    old, new = map(float, re.findall(r"^  (?:old|new) +([\d.]+)%", printed, re.M))
    assert new >= old + 1.5
