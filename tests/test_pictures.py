"""The plots, and the page that holds them."""

import base64
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_wine

from gpupca import PCA, plot
from gpupca.cli import main

WINE = load_wine(as_frame=True)
ODD = ["$a_{$", "<script>alert(1)</script>", "_hidden", "$x^2$ & \\y", "日本\x01"]


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def pca():
    return PCA(4, scale=True).fit(WINE.data)


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_loadings_are_correlations_with_the_scores(pca):
    loadings, scores = pca.loadings(), pca.transform(WINE.data)
    assert (list(loadings.index), list(loadings)) == (
        list(WINE.data),
        ["pca0", "pca1", "pca2", "pca3"],
    )
    assert_allclose(loadings, np.corrcoef(WINE.data.T, scores.T)[:13, 13:])
    assert PCA(1, whiten="zca").fit(np.eye(3)).loadings().to_dict()["pca0"].keys() == {
        "x0",
        "x1",
        "x2",
    }


def test_scree(pca, ax):
    assert plot.scree(pca, ax=ax) is ax
    assert_allclose([bar.get_height() for bar in ax.patches], pca.explained_variance_ratio_)
    assert_allclose(ax.lines[0].get_ydata(), pca.explained_variance_ratio_.cumsum())


def test_loadings_are_drawn_largest_first(pca, ax):
    plot.loadings(pca, 1, top=3, ax=ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == ["color_intensity", "alcohol", "proline"]
    assert_allclose([bar.get_width() for bar in ax.patches], pca.loadings()["pca1"][names])


@pytest.mark.parametrize("whiten", [False, True, "zca"])
def test_scores_have_their_labels_colours(whiten, ax):
    pca = PCA(4, scale=True, whiten=whiten).fit(WINE.data)
    before = pca.components_.copy()
    plot.scores(pca, WINE.data, WINE.target, components=(2, 0), ax=ax)
    assert_array_equal(pca.components_, before)
    expected, drawn = (
        pca.set_params(whiten=bool(whiten)).transform(WINE.data)[:, [2, 0]],
        ax.collections[0],
    )
    order = drawn.get_offsets()[:, 0].argsort()[expected[:, 0].argsort().argsort()]
    assert_allclose(drawn.get_offsets()[order], expected, atol=1e-12)
    key = np.array([dot.get_color() for dot in ax.get_legend().legend_handles])
    assert_allclose(drawn.get_facecolors()[order, :3], key[WINE.target])
    assert (legend_of(ax), ax.get_xlabel()) == (["0", "1", "2"], "pca2 (11.1%)")


def test_kinds_of_label(pca):
    def drawn(labels, rows=178):
        return plot.scores(pca, WINE.data[:rows], labels, ax=Figure().add_subplot())

    assert legend_of(drawn(["a", None] * 89)) == ["a", "(missing)"]
    assert legend_of(drawn([f"g{row % 40}" for row in range(178)]))[-1] == "(other)"
    assert drawn(WINE.data.hue.mask(WINE.target == 0)).figure.axes[1].get_ylabel() == "hue"
    assert [text.get_text() for text in drawn(list("abc"), 3).texts] == list("abc")
    with pytest.raises(ValueError, match="3 labels for 178 rows"):
        drawn(list("abc"))
    with pytest.raises(ValueError, match="no component 4: the model has 4"):
        plot.biplot(pca, WINE.data, components=(0, 4))


def test_many_points_are_counted_into_pixels(ax):
    labels = torch.arange(200_000).reshape(200, 1000) % 2
    X = torch.randn(200, 3, 1000, generator=torch.manual_seed(0))
    X[:, 0] += 20 * labels
    plot.scores(PCA(2, feature_axis=1).fit(X), X, labels.ravel(), ax=ax)
    picture, key = (
        ax.images[0].get_array(),
        [dot.get_color() for dot in ax.get_legend().legend_handles],
    )
    assert not ax.collections
    for half, colour in zip(np.split(picture, 2, 1), key, strict=True):
        assert (half[..., 3] > 0).sum() > 1000
        assert_allclose(half[half[..., 3] > 0][:, :3] - colour, 0, atol=1e-9)


def test_biplot_arrows_are_the_loadings(pca, ax):
    plot.biplot(pca, WINE.data, top=13, ax=ax)
    tips = np.array([text.xy for text in ax.texts[::2]])
    table = pca.loadings().iloc[:, :2]
    table = table.iloc[np.argsort(-np.hypot(*table.to_numpy().T))]
    assert [text.get_text() for text in ax.texts[1::2]] == list(table.index)
    assert_allclose(tips / tips[0, 0], table / table.iloc[0, 0])


@pytest.mark.parametrize("shape", [(8, 24), (8, 8, 3), (3, 8, 8)])
def test_axes_as_images(shape, ax):
    pca = PCA(5).fit(np.tile(load_digits().data, 3))
    plot.images(pca, shape, ax=ax)
    axis = pca.components_[4].reshape(shape) / np.abs(pca.components_[4]).max()
    assert_allclose(
        2 * ax.images[4].get_array() - 1,
        np.moveaxis(axis, 0, -1) if shape[0] == 3 else axis,
        atol=1e-12,
    )
    with pytest.raises(ValueError, match="with 192 entries"):
        plot.images(pca, (8, 8))


def test_a_new_figure_by_default_and_data_without_variance():
    matplotlib.use("agg")
    X = np.zeros((30_000, 70))
    pca = PCA().fit(X)
    for ax in (plot.scree(pca), plot.biplot(pca, X), plot.loadings(pca)):
        ax.figure.savefig(io.BytesIO())
        assert ax.figure.number
    matplotlib.pyplot.close("all")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert not {"href", "onerror"} & dict(attributes).keys()
        if source := dict(attributes).get("src"):
            svg = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.pictures.append([text.strip() for text in ElementTree.fromstring(svg).itertext()])

    def handle_data(self, data):
        self.text += data


def report(folder, frame, *flags):
    frame.to_csv(folder / "<b>.csv", index=False)
    assert main(["fit", str(folder / "<b>.csv"), "--report", str(folder / "r.html"), *flags]) == 0
    return Page((folder / "r.html").read_text(encoding="utf-8"))


def test_text_stays_text_in_the_page_and_its_plots(tmp_path, random):
    frame = pd.DataFrame(random.random((20, 5)), columns=ODD).assign(**{"<i>$k$": ODD * 4})
    page, shown = report(tmp_path, frame), [name.replace("\x01", "") for name in ODD]
    assert not page.tags & {"script", "b", "i", "link"}
    assert all(name in page.text for name in [*shown, "<b>.csv", "<i>$k$ (text)", "float64"])
    assert len(page.pictures) == 5
    for texts in page.pictures[1:]:
        assert set(shown) <= set(texts)
    assert "<i>$k$" in page.pictures[1]


def test_reports_of_other_shapes(tmp_path, random, monkeypatch):
    monkeypatch.setattr("gpupca.page.MOST_POINTS", 100)
    frame = pd.DataFrame(random.random((250, 40))).add_prefix("x")
    page = report(tmp_path, frame, "--columns", "x1:x9", "--color", "x0")
    assert {"x0", "0.4"} <= set(page.pictures[1])
    page = report(tmp_path, frame, "--exclude", "x0")
    assert re.search(r"24 more.*pca38.*One row in 3 is drawn", page.text, re.DOTALL)
    assert len(report(tmp_path, frame, "-k", "1").pictures) == 2
