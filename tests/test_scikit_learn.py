"""gpupca.PCA in scikit-learn's place."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from gpupca import PCA, IncrementalPCA

from .promise import with_spectrum

ROOT = Path(__file__).parent.parent
IRIS = load_iris(as_frame=True).data


@estimator_checks.parametrize_with_checks(
    [PCA(), PCA(whiten=True, scale=True, svd_solver="full"), IncrementalPCA()]
)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_global_output_transform_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_feature_name_checks(check):
    getattr(estimator_checks, check)("PCA", PCA())


def test_its_own_tests_fail_only_where_the_docs_say_so(tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "tests.swap_pca", "-p", "no:cacheprovider"]
    command += ["-q", "--tb=no", "-rfE", "--pyargs", "sklearn.decomposition.tests.test_pca"]
    paths = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
    environment = os.environ | {"PYTHONPATH": paths}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    failed = set(re.findall(r"^(?:FAILED|ERROR) \S*::(\w+)", run.stdout, re.MULTILINE))
    page = (ROOT / "docs" / "from-scikit-learn.md").read_text(encoding="utf-8")
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 300, run.stdout + run.stderr
    assert failed <= set(re.findall(r"`(test_\w+)`", page))


def test_parameters_and_defaults_match():
    assert sklearn.decomposition.PCA().get_params().items() <= PCA().get_params().items()


@pytest.mark.parametrize("n_components", [1, 10, 0.8, "mle"])
@pytest.mark.parametrize("whiten", [False, True])
def test_results_match(n_components, whiten, backend, solver, random):
    X = with_spectrum(random, 400, 30, np.linspace(9, 2, 12)) + random.normal(5, 0.3, (400, 30))
    ours = PCA(n_components, whiten=whiten, backend=backend, svd_solver=solver).fit(X)
    theirs = sklearn.decomposition.PCA(n_components, whiten=whiten, svd_solver="full").fit(X)
    for name in (name for name in vars(theirs) if re.fullmatch(r"[a-z]\w+_", name)):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
    scores = theirs.transform(X)
    assert_allclose(ours.transform(X), scores, atol=1e-9)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-9)
    theirs.whiten = False  # Whitening changes its model of the data, and not ours.
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-9)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-9)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert ours.score(X) == pytest.approx(theirs.score(X))


@pytest.mark.parametrize("seed", range(20))
def test_mle_matches(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(30, 200), random.integers(2, 25)
    X = random.standard_normal(shape) * (1 + random.exponential(1, shape[1]) ** 3)
    assert PCA("mle").fit(X).n_components_ == sklearn.decomposition.PCA("mle").fit(X).n_components_


def test_scale_is_a_standard_scaler_over_n_minus_1():
    theirs = make_pipeline(StandardScaler(), sklearn.decomposition.PCA(3)).fit_transform(IRIS)
    assert_allclose(PCA(3, scale=True).fit_transform(IRIS), theirs * np.sqrt(149 / 150), atol=1e-12)


def test_grid_search_over_a_pipeline():
    X, y = load_digits(return_X_y=True)
    pipeline = make_pipeline(PCA(whiten=True), LogisticRegression())
    search = GridSearchCV(pipeline, {"pca__n_components": [2, 20]}, cv=2).fit(X, y)
    assert search.best_params_ == {"pca__n_components": 20}
    assert search.best_score_ > 0.85


def test_clone_and_pickle(backend):
    pca = PCA(2, scale=True, backend=backend).fit(IRIS)
    scores = pca.transform(IRIS)
    assert_array_equal(pickle.loads(pickle.dumps(pca)).transform(IRIS), scores)
    assert_array_equal(clone(pca).fit_transform(IRIS), scores)


@pytest.mark.parametrize(("output", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output(output, kind):
    scores = PCA(2).set_output(transform=output).fit_transform(IRIS)
    assert isinstance(scores, kind)
    assert list(scores.columns) == ["pca0", "pca1"]
