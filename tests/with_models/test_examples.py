"""The examples that download a model. `nox -s examples` runs them."""

import runpy
import sys

import numpy as np
import pytest
from PIL import Image

from ..processes import ROOT

pytestmark = pytest.mark.filterwarnings("default")  # The model libraries' warnings are theirs.


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [""])
    return lambda name: runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_shrunk_embeddings_find_their_neighbours(run, capsys):
    run("shrink_embeddings")
    dimensions, uncentred, centred = np.loadtxt(capsys.readouterr().out.splitlines()[2:]).T
    assert (np.diff(uncentred) > 0).all()
    assert (uncentred > centred).all()
    assert uncentred[dimensions == 128] > 0.85


def test_a_subject_has_the_same_colours_in_each_view(run):
    middles = run("colour_tokens")["maps"][:, 150:400, 100:250].mean((1, 2))
    distances = np.linalg.norm(middles[:, None] - middles, axis=2)
    assert distances.argsort()[:, 1].tolist() == [1, 0, 3, 2]
    with Image.open("tokens.png") as picture:
        assert picture.size == (4 * 448, 2 * 448)
