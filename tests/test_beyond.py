"""What kernel PCA, LDA and the two embeddings have in common."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.decomposition
import sklearn.discriminant_analysis
import sklearn.manifold
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.utils import estimator_checks

import gpupca
from gpupca import KernelPCA, LinearDiscriminantAnalysis, LocallyLinearEmbedding, SpectralEmbedding
from gpupca.cli import main

SAME_WITHOUT_AVX2 = True
WINE, CULTIVAR = load_wine(return_X_y=True)
WINE = ((WINE - WINE.mean(0)) / WINE.std(0)).astype(np.float32).astype(float)
SAVED = [
    KernelPCA(3, kernel="rbf", fit_inverse_transform=True),
    LinearDiscriminantAnalysis("eigen", 0.1),
    LocallyLinearEmbedding(n_neighbors=12),
]
EVERY = [*SAVED, SpectralEmbedding()]
THEIRS = [
    sklearn.decomposition.KernelPCA,
    sklearn.discriminant_analysis.LinearDiscriminantAnalysis,
    sklearn.manifold.LocallyLinearEmbedding,
    sklearn.manifold.SpectralEmbedding,
]


def name_of(model):
    return type(model).__name__


@pytest.fixture(params=EVERY, ids=name_of)
def model(request):
    return clone(request.param)


@pytest.fixture(params=SAVED, ids=name_of)
def transformer(request):
    return clone(request.param)


@pytest.mark.filterwarnings("ignore:Graph is not fully", "ignore:With n_neighbors")
@pytest.mark.filterwarnings("ignore:The scatter within")
@estimator_checks.parametrize_with_checks(
    [
        KernelPCA(),
        KernelPCA(2, kernel="rbf"),
        KernelPCA(kernel="precomputed"),
        LinearDiscriminantAnalysis(),
        LinearDiscriminantAnalysis("eigen", 0.2),
        LocallyLinearEmbedding(),
        SpectralEmbedding(),
        SpectralEmbedding(affinity="rbf"),
    ]
)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.filterwarnings("ignore:With n_neighbors", "ignore:The scatter within")
@pytest.mark.parametrize("kind", [KernelPCA, LinearDiscriminantAnalysis, LocallyLinearEmbedding])
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
    ],
)
def test_feature_name_checks(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind())


@pytest.mark.parametrize("theirs", THEIRS)
def test_parameters_defaults_and_attributes_are_scikit_learns(theirs):
    ours = getattr(gpupca, theirs.__name__)()
    assert ours.get_params() == theirs().get_params() | {"backend": "auto"}
    settings = {"n_neighbors": 12} if "n_neighbors" in ours.get_params() else {}
    ours.set_params(**settings).fit(WINE, CULTIVAR)
    for name, value in vars(theirs(**settings).fit(WINE, CULTIVAR)).items():
        if name.endswith("_") and not name.startswith("_"):
            assert type(getattr(ours, name)) is type(value) or np.isscalar(value)
            assert np.shape(getattr(ours, name)) == np.shape(value)


def test_every_kind_of_dense_array(model):
    expected = model.fit_transform(WINE, CULTIVAR)
    frozen = WINE.copy()
    frozen.flags.writeable = False
    wide = np.repeat(WINE, 2, axis=1)
    for X in frozen, np.asfortranarray(WINE), wide[:, ::2], pd.DataFrame(WINE), WINE.tolist():
        assert_allclose(model.fit_transform(X, CULTIVAR), expected, atol=1e-8)
    single = model.fit_transform(WINE.astype(np.float32), CULTIVAR)
    assert single.dtype == np.float32
    assert_allclose(single, expected, atol=1e-5)
    whole = (WINE * 20).astype(np.int8)
    found = model.fit_transform(whole, CULTIVAR)
    assert_allclose(found, model.fit_transform(whole.astype(float), CULTIVAR), atol=1e-8)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_come_back_as_tensors(model, dtype):
    X = torch.tensor(WINE, dtype=dtype, requires_grad=True)
    found = model.fit_transform(X, torch.tensor(CULTIVAR))
    assert found.dtype == torch.float32
    assert_allclose(found, model.fit_transform(X.detach().float().numpy(), CULTIVAR), atol=1e-5)


def test_device_data_stays_on_its_card(model, cupy):
    found = model.fit_transform(cupy.asarray(WINE), cupy.asarray(CULTIVAR))
    assert isinstance(found, cupy.ndarray)
    assert_allclose(found.get(), clone(model).fit_transform(WINE, CULTIVAR), atol=1e-8)
    assert not any(isinstance(value, cupy.ndarray) for value in vars(model).values())
    if hasattr(model, "transform"):
        assert_allclose(model.transform(cupy.asarray(WINE)).get(), model.transform(WINE), atol=1e-9)


def test_cuda_is_used_when_it_is_asked_for(model, stand_in):
    model.fit(WINE, CULTIVAR)
    assert not stand_in.uploaded
    model.set_params(backend="cuda:1").fit(WINE, CULTIVAR)
    assert stand_in.uploaded >= WINE.nbytes


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_missing_value_is_named_and_the_fit_survives(model, value, name):
    before, X = vars(model.fit(WINE, CULTIVAR)).copy(), WINE.copy()
    X[7, 3] = value
    for method in "fit", "transform", "partial_fit":
        if hasattr(model, method):
            with pytest.raises(ValueError, match=f"{name} at row 7, column 3"):
                getattr(model, method)(*(X, CULTIVAR)[: 1 + (method != "transform")])
    assert all(vars(model)[name] is value for name, value in before.items())


def test_other_data_is_refused(model):
    with pytest.raises(TypeError, match="sparse"):
        model.fit(scipy.sparse.csr_array(WINE), CULTIVAR)
    for batches in iter([WINE]), [WINE[:100], WINE[100:]]:
        with pytest.raises(TypeError, match="in memory"):
            model.fit(batches, CULTIVAR)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (KernelPCA, "kernel", np.dot),
        (KernelPCA, "kernel_params", {"gamma": 2}),
        (LinearDiscriminantAnalysis, "covariance_estimator", sklearn.decomposition.PCA()),
        (LinearDiscriminantAnalysis, "shrinkage", 0.5),
        (LinearDiscriminantAnalysis, "priors", [1, -1, 1]),
        (LocallyLinearEmbedding, "method", "ltsa"),
        (LocallyLinearEmbedding, "n_neighbors", 178),
        (LocallyLinearEmbedding, "n_components", 14),
        (SpectralEmbedding, "affinity", "precomputed_nearest_neighbors"),
        (SpectralEmbedding, "n_neighbors", 179),
        (SpectralEmbedding, "backend", "tpu"),
    ],
)
def test_an_option_is_refused_by_name(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value}).fit(WINE, CULTIVAR)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (KernelPCA(kernel="rbf"), (500_000, 2)),
        (KernelPCA(2, kernel="rbf", fit_inverse_transform=True), (500_000, 2)),
        (LinearDiscriminantAnalysis("eigen"), (10, 500_000)),
        (LocallyLinearEmbedding(n_neighbors=400_000), (500_000, 2)),
        (SpectralEmbedding(), (2_000_000, 2)),
        (SpectralEmbedding(affinity="rbf"), (500_000, 2)),
    ],
)
def test_too_large_for_memory(model, shape, random):
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*\. [A-Z]"):
        model.fit(random.random(shape), np.arange(shape[0]) % 2)


def test_later_changes_to_the_data_do_not_reach_the_model(transformer):
    X = WINE.copy()
    expected = transformer.fit(X, CULTIVAR).transform(WINE)
    X[:] = 0
    assert_array_equal(transformer.transform(WINE), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_saving(transformer, dtype, backend, tmp_path):
    X = pd.DataFrame(WINE.astype(dtype)).add_prefix("c")
    model = transformer.set_params(backend=backend).set_output(transform="pandas")
    model.fit(X, np.array(["a", "b", "c"], object)[CULTIVAR]).save(tmp_path / "model.npz")
    for again in gpupca.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert again.get_params() == model.get_params()
        pd.testing.assert_frame_equal(again.transform(X), model.transform(X))
        for name in (name for name in vars(model) if name.endswith("_")):
            assert_array_equal(getattr(again, name), getattr(model, name), strict=True)


def test_released_files_open(transformer):
    model = gpupca.load(Path(__file__).parent / "released" / f"format-1-{name_of(transformer)}.npz")
    expected = transformer.fit(WINE[::3], CULTIVAR[::3]).transform(WINE)
    assert_allclose(model.transform(WINE), expected, atol=1e-8)


def test_the_command_takes_only_pca(tmp_path, capsys):
    KernelPCA(2).fit(WINE).save(path := tmp_path / "kernel.npz")
    assert main(["info", str(path)]) == 1
    assert "holds a KernelPCA" in capsys.readouterr().err
