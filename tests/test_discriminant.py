"""LinearDiscriminantAnalysis against scikit-learn's, in one fit and in batches."""

import itertools

import numpy as np
import pandas as pd
import pytest
import sklearn.discriminant_analysis
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import gpupca
from gpupca import LinearDiscriminantAnalysis as LDA

from .beyond import classed

SAME_WITHOUT_AVX2 = True
Theirs = sklearn.discriminant_analysis.LinearDiscriminantAnalysis
SETTINGS = [
    {},
    {"store_covariance": True, "n_components": 1},
    {"solver": "eigen"},
    {"solver": "eigen", "shrinkage": 0.3},
    {"solver": "lsqr", "shrinkage": 0.3},
]
AUTO = {"solver": "eigen", "shrinkage": "auto"}


def assert_same(ours, theirs, X):
    for name in (name for name in vars(theirs) if name.endswith("_") and name[0] != "_"):
        if name != "scalings_":
            assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8, err_msg=name)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-7)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    if theirs.solver != "lsqr":
        assert_allclose(np.abs(ours.transform(X)), np.abs(theirs.transform(X)), atol=1e-7)


def priors_for(classes, given):
    return np.arange(1, classes + 1) / sum(range(classes + 1)) if given else None


@pytest.mark.parametrize("settings", [*SETTINGS, AUTO], ids=str)
@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("classes", [2, 5, 30])
def test_results_match(settings, given, classes, backend, random):
    X, y = classed(random, 3000, 12, classes)
    settings = settings | {"priors": priors_for(classes, given)}
    assert_same(LDA(backend=backend, **settings).fit(X, y), Theirs(**settings).fit(X, y), X)


@pytest.mark.parametrize("settings", [{}, AUTO], ids=str)
@pytest.mark.parametrize("order", ["C", "F"])
def test_large_data(settings, order, backend, random):
    X, y = classed(random, 30_000, 80, 3)
    X = X.astype(np.float32, order)
    ours, theirs = LDA(backend=backend, **settings).fit(X, y), Theirs(**settings)
    assert_allclose(ours.coef_, theirs.fit(X.astype(float), y).coef_, rtol=1e-6, atol=1e-7)
    assert_allclose(np.abs(ours.transform(X)), np.abs(theirs.transform(X.astype(float))), atol=1e-5)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("by_class", [False, True])
def test_batches_give_one_fit(settings, given, by_class, backend, random, tmp_path):
    X, y = classed(random, 400, 6, 4)
    order = np.argsort(-y) if by_class else random.permutation(400)
    settings = settings | {"priors": priors_for(4, given)}
    model = LDA(backend=backend, **settings)
    for start, stop in itertools.pairwise([0, 1, 2, 90, 91, 300, 400]):
        model.partial_fit(X[order[start:stop]], y[order[start:stop]]).save(tmp_path / "lda.npz")
        model = gpupca.load(tmp_path / "lda.npz")
    assert_same(model, Theirs(**settings).fit(X, y), X)


def test_partial_fit_carries_on_from_a_fit(random):
    X, y = classed(random, 200, 4, 3)
    assert_same(LDA().fit(X[:99], y[:99]).partial_fit(X[99:], y[99:]), Theirs().fit(X, y), X)
    with pytest.raises(ValueError, match="from the start"):
        LDA("eigen", priors=[0.2, 0.3, 0.5]).fit(X, y).partial_fit(X, y)
    with pytest.raises(ValueError, match="shrinkage='auto'"):
        LDA(**AUTO).partial_fit(X, y)
    with pytest.raises(NotFittedError, match="more than the number of classes"):
        LDA().partial_fit(X[:1], y[:1]).predict(X)


def test_classes_that_have_no_rows_yet(random):
    X, y = classed(random, 200, 4, 3)
    model = LDA().partial_fit(X, y, classes=[0, 1, 2, 7])
    assert_allclose(
        model.predict_proba(X), np.pad(LDA().fit(X, y).predict_proba(X), [(0, 0), (0, 1)])
    )
    assert np.isneginf(model.decision_function(X)[:, 3]).all()
    with pytest.raises(ValueError, match="y contains 2 at row 4"):
        LDA().partial_fit(X, y, classes=[0, 1])


@pytest.mark.parametrize("solver", ["svd", "eigen"])
@pytest.mark.parametrize("seed", range(5))
def test_offsets_and_units_change_nothing(solver, seed, backend):
    random = np.random.default_rng(seed)
    X, y = classed(random, 300, 5, 3)
    moved = (X + 10 ** random.uniform(0, 8, 5)) * 10 ** random.uniform(-60, 60, 5)
    found = LDA(solver, backend=backend).fit(moved, y).predict_proba(moved)
    assert_allclose(found, LDA(solver).fit(X, y).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("solver", ["svd", "eigen"])
def test_redundant_columns_change_nothing(solver, backend, random):
    X, y = classed(random, 300, 4, 3)
    more = np.column_stack([X, X[:, 0] - 2 * X[:, 1], np.full(300, 0.1), X[:, 2]])
    found = LDA(solver, backend=backend).fit(more, y).predict_proba(more)
    assert_allclose(found, Theirs().fit(X, y).predict_proba(X), atol=1e-9)


def test_a_column_that_gives_the_class_away(random):
    y = np.arange(200) % 2
    X = np.column_stack([random.standard_normal(200), 0.1 * y])
    with pytest.warns(UserWarning, match="singular: it has rank 1 of 2.*shrinkage"):
        LDA().fit(X, y)
    assert LDA("eigen", 1e-4).fit(X, y).score(X, y) == 1
    with pytest.raises(ValueError, match="No column of X varies"):
        LDA().fit(X[:, 1:], y)


def test_wide_data(backend, random):
    X, y = classed(random, 40, 300, 3)
    with pytest.warns(UserWarning, match="rank 37 of 300"):
        assert_same(LDA(backend=backend).fit(X, y), Theirs().fit(X, y), X)
    assert_same(LDA(backend=backend, **AUTO).fit(X, y), Theirs(**AUTO).fit(X, y), X)
    with pytest.warns(UserWarning, match="rank 37 of 200000"):
        assert LDA(backend=backend).fit(random.random((40, 200_000)), y).coef_.shape == (3, 200_000)


def test_log_probabilities_do_not_underflow():
    model = LDA().fit([[0], [2], [6], [8]], [0, 0, 1, 1])
    assert_allclose(model.predict_log_proba([[1004]]), [[-6000, 0]])


def test_priors(random, tmp_path):
    X, y = classed(random, 100, 3, 2)
    with pytest.warns(UserWarning, match="do not sum to 1"):
        assert_allclose(LDA(priors=[1, 3]).fit(X, y).priors_, [0.25, 0.75])
    LDA(priors=pd.Series([0, 1])).fit(X, y).save(tmp_path / "lda.npz")
    assert gpupca.load(tmp_path / "lda.npz").predict(X).all()
    with pytest.raises(ValueError, match="3 entries, but there are 2 classes"):
        LDA(priors=[0.2, 0.3, 0.5]).fit(X, y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, np.nan, 1], "nan at row 2"),
        (pd.Series(["a", None, "b", "a"]), "at row 1"),
        (pd.Series(["a", "b", "b", pd.NA], dtype=object), "at row 3"),
        (np.array(["a", 1, 1, "a"], object), "mixes text and numbers"),
        ([0, 1, 0], "4 rows, but y has 3"),
        ([0.5, 1, 1, 0.5], "continuous"),
        ([0, 1, 2, 3], "more than the number of classes"),
    ],
)
def test_bad_labels(y, message, random):
    with pytest.raises(ValueError, match=message):
        LDA().fit(random.random((4, 2)), y)


@pytest.mark.parametrize("size", [1e-170, 1e170])
def test_squares_out_of_range(size, random):
    X, y = classed(random, 30, 2, 2)
    with pytest.raises(ValueError, match="column 1 of X are beyond"):
        LDA().fit(X * [1, size], y)
