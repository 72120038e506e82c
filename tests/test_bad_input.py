"""Each error says what is wrong, where, and what to do, and leaves an earlier fit alone."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from gpupca import PCA

from .promise import FAST

GOOD = np.array([[2.0, 0], [-2, 0], [0, 1], [0, -1]])
WHEN = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-04"])


def frame(column, library=pd):
    return library.DataFrame({"size": [1.0, 2.0, 4.0], "price": column})


BAD_DATA = {
    "nan": ([[1, 2], [3, np.nan], [0, 0]], r"NaN at row 1, column 1.*SimpleImputer"),
    "none": ([[1, 2], [None, 3], [0, 0]], r"NaN at row 1, column 0"),
    "inf": ([[1, 2], [3, 1], [np.inf, 0]], r"infinity at row 2, column 0"),
    "sparse nan": (scipy.sparse.coo_array([[1, 0], [0, np.nan]]), r"NaN at row 1, column 1"),
    "wide nan": ([[1, 2, 3], [4, 5, np.nan]], r"NaN at row 1, column 2"),
    "text": ([[1, 2], [3, "4o"]], r"'4o' at row 1, column 1.*Correct the cell"),
    "vast": ([[1, 2], [10**400, 3]], r"at row 1, column 0.*too large"),
    "complex": (GOOD * 1j, r"Complex data not supported.*magnitudes"),
    "dates": (np.zeros((3, 2), "datetime64[s]"), r"datetime64.*Convert it"),
    "no rows": (np.zeros((0, 2)), r"empty: it has 0 sample"),
    "no columns": (np.zeros((3, 0)), r"empty: it has 0 feature"),
    "one row": ([[1, 2]], r"at least two samples.*X\.T"),
    "1D": ([1, 2, 3], r"got 1D array.*reshape\(-1, 1\)"),
    "3D": (np.zeros((4, 3, 2)), r"got 3D array.*reshape\(len\(X\), -1\)"),
    "ragged": ([[1, 2], [3, 4], [5]], r"ragged: row 2 has 1 values"),
    "huge": (np.float32(1e30) * GOOD.astype("f4"), r"float32 cannot hold.*scale=True"),
    "tiny": (1e-200 * GOOD, r"float64 cannot hold.*Rescale"),
    "frame nan": (frame([1.0, np.nan, 3]), r"NaN at row 1, column 1 \('price'\)"),
    "frame NA": (frame(pd.array([1, 2, None])), r"NaN at row 2, column 1 \('price'\)"),
    "frame flags": (frame(pd.array([True, None, False])), r"NaN at row 1, column 1 \('price'\)"),
    "frame text": (frame(["1", "n/a", "3"]), r"'n/a' at row 1, column 1 \('price'\)"),
    "frame labels": (frame(pd.Categorical(list("aba"))), r"'a' at row 0, column 1 \('price'\)"),
    "frame dates": (frame(WHEN), r"column 1 \('price'\) is datetime64"),
    "frame zoned dates": (frame(WHEN.tz_localize("UTC")), r"column 1 \('price'\)"),
    "frame complex": (frame([1j, 2, 3]), r"Complex.*column 1 \('price'\)"),
    "polars null": (frame([1, None, 3], pl), r"NaN at row 1, column 1 \('price'\)"),
    "polars text": (frame(["1", "x", "3"], pl), r"'x' at row 1, column 1 \('price'\)"),
    "polars lists": (frame([[1, 2], [3, 4], [5, 6]], pl), r"column 1 \('price'\)"),
    "polars arrays": (frame(np.ones((3, 2)), pl), r"column 1 \('price'\)"),
    "path": ("data.csv", r"X is a str. Pass a 2D array"),
}


@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_data(case, backend):
    X, message = BAD_DATA[case]
    pca = PCA(1, backend=backend).fit(pd.DataFrame(GOOD, columns=["a", "b"]))
    before = dict(vars(pca))
    with pytest.raises((ValueError, TypeError), match=message):
        pca.fit(X)
    assert vars(pca).keys() == before.keys()
    assert all(getattr(pca, name) is value for name, value in before.items())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1, 1], r"shape \(3,\), but X has 4 rows"),
        (np.ones((4, 1)), r"shape \(4, 1\).*one weight for each row"),
        ([1, 1, -1, 1], r"-1.0 at row 2.*use 0"),
        ([1, np.nan, 1, 1], r"nan at row 1"),
        ([1, 1, 1, np.inf], r"inf at row 3"),
        ([0, 0, 0, 0], r"adds up to 0.*Rescale"),
        ([0.1, 0.2, 0.3, 0.4], r"adds up to 1,.*Rescale"),
        (["a", 1, 1, 1], r"one number for each row"),
        ([1j, 1, 1, 1], r"Complex"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        PCA().fit(GOOD, sample_weight=weights)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", -1),
        ("n_components", 1.0),
        ("n_components", True),
        ("n_components", "all"),
        ("whiten", "yes"),
        ("svd_solver", "lobpcg"),
        ("tol", -1),
        ("tol", np.nan),
        ("iterated_power", 1.5),
        ("n_oversamples", 0),
        ("random_state", "seed"),
        ("backend", "gpu"),
        ("backend", "cuda:"),
    ],
)
def test_bad_parameter(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter of PCA must be .* Got {value!r}"):
        PCA(**{name: value}).fit(GOOD)


def test_too_many_components():
    with pytest.raises(ValueError, match=r"n_components=3 .*Ask for at most 2"):
        PCA(3).fit(GOOD)
    with pytest.raises(ValueError, match=r"'mle' is only supported if n_samples >= n_features"):
        PCA("mle").fit(GOOD.T)


ROW_METHODS = ["transform", "reconstruction_error", "score", "score_samples"]


@pytest.mark.parametrize("method", ROW_METHODS)
def test_wrong_width(method):
    with pytest.raises(ValueError, match=r"X has 3 features, but PCA is expecting 2"):
        getattr(PCA().fit(GOOD), method)(np.ones((2, 3)))


def test_bad_scores():
    pca = PCA(1).fit(GOOD)
    with pytest.raises(ValueError, match=r"2 columns, but inverse_transform takes scores"):
        pca.inverse_transform(GOOD)
    with pytest.raises(ValueError, match=r"NaN at row 1, column 0"):
        pca.inverse_transform([[0], [np.nan]])


def test_a_missing_value_is_found_in_a_column_that_no_axis_uses():
    pca = PCA(1).fit(GOOD * [1, 0])
    with pytest.raises(ValueError, match=r"NaN at row 0, column 1"):
        pca.transform([[1, np.nan]])


def test_reordered_columns():
    table = frame([3.0, 1.0, 2.0])
    with pytest.raises(ValueError, match="same order"):
        PCA().fit(table).transform(table[["price", "size"]])


def test_scores_that_overflow():
    pca = PCA(1).fit(np.float32([[1, 1], [-1, -1]]))
    with pytest.raises(ValueError, match="overflows float32"):
        pca.transform(np.float32([[3e38, 3e38]]))


@pytest.mark.parametrize(
    "method", [*ROW_METHODS, "inverse_transform", "summary", "get_covariance", "get_precision"]
)
def test_unfitted(method):
    arguments = [] if method.startswith(("get_", "summary")) else [GOOD]
    with pytest.raises(NotFittedError, match="Call 'fit'"):
        getattr(PCA(), method)(*arguments)


def test_work_beyond_the_memory_is_refused_before_any_is_done():
    X = np.broadcast_to(np.float32(1), (10**6, 10**6))
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*n_components"):
        PCA().fit(X)
    wide = PCA(1).fit(np.eye(2, FAST))
    with pytest.raises(MemoryError, match=r"GB.*Use components_"):
        wide.get_covariance()
    with pytest.raises(MemoryError, match=r"GB.*fewer rows"):
        wide.inverse_transform(X[:, :1])


def test_a_tolerance_out_of_reach_warns_with_the_figure_reached():
    with pytest.warns(
        ConvergenceWarning, match=r"error of 1.2e-07, short of the target of 1.0e-12"
    ):
        pca = PCA(tol=1e-12).fit(GOOD.astype("f4"))
    assert_array_equal(pca.components_, np.eye(2))
