"""Models as files: whole when they come back, refused with the cause when they cannot."""

import json
import os
import pickle
import sys
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gpupca
from gpupca import PCA, IncrementalPCA

from .promise import FAST, assert_promise, decaying

SAME_WITHOUT_AVX2 = True
RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def reloaded(pca, path):
    pca.save(path)
    return gpupca.load(path)


def assert_same(found, expected, X):
    assert type(found) is type(expected)
    assert vars(found).keys() == vars(expected).keys()
    for name, value in vars(expected).items():
        if not name.startswith("_"):
            assert_array_equal(getattr(found, name), value, strict=True, err_msg=name)
    for method in ("transform", "score_samples", "reconstruction_error"):
        assert_array_equal(getattr(found, method)(X), getattr(expected, method)(X), strict=True)


@pytest.mark.parametrize("seed", range(24))
def test_any_model_comes_back_whole(seed, path):
    random = np.random.default_rng(seed)
    shape = [(40, 6), (FAST // 30 + 1, 30)][seed % 6 == 0]
    X = (decaying(random, *shape) + 1e4).astype(random.choice(["f4", "f8"]))
    X = pd.DataFrame(X).add_prefix('é\0"') if seed % 3 == 0 else X
    pca = [PCA, IncrementalPCA][seed % 2](
        [None, 2, 0.8, "mle", 0][seed % 5],
        whiten=[False, True, "zca"][random.integers(3)],
        whiten_eps=[0.0, 0.1][random.integers(2)],
        scale=bool(random.integers(2)),
    ).fit(X, sample_weight=random.random(len(X)) if seed % 4 == 0 else None)
    pca.align_signs(-np.ones((1, shape[1])))
    assert_same(reloaded(pca, path), pca, X)


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.default_rng, np.random.Philox])
def test_parameters_of_any_accepted_type(kind, path):
    state = np.random.Generator(kind(3)) if kind is np.random.Philox else kind(3)
    pca = PCA(np.int8(1), whiten=np.True_, tol=Fraction(1, 8), random_state=state, feature_axis=-1)
    found = reloaded(pca.set_output(transform="pandas").fit(np.eye(3)), path)
    assert found.random_state.bytes(9) == state.bytes(9)
    assert found.set_params(random_state=state).get_params() == pca.get_params()
    assert isinstance(found.transform(np.eye(3)), pd.DataFrame)


BATCHES = {
    "float64": lambda X: X,
    "bfloat16": lambda X: X.astype(ml_dtypes.bfloat16),
    "int64": lambda X: X.astype(int),
    "sparse": scipy.sparse.csr_array,
}


@pytest.mark.parametrize("form", BATCHES)
@pytest.mark.parametrize("seen", [0, 1, 5, 60])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_stream_carries_on(form, seen, weighted, path, random):
    X, form = random.poisson(np.arange(12), (100, 12)).astype(float), BATCHES[form]
    weights, pca = np.arange(100) % 3 if weighted else np.ones(100), PCA(3)
    for rows in (slice(0, seen // 2), slice(seen // 2, seen)):
        pca.partial_fit(form(X[rows]), sample_weight=weights[rows] if weighted else None)
    found = reloaded(reloaded(pca, path), path)
    if seen < 2:
        with pytest.raises(NotFittedError, match="at least two samples"):
            found.transform(X)
    rest = PCA(3).partial_fit(form(X[seen:]), sample_weight=weights[seen:])
    assert_promise(found.merge(rest), X, weights, once=True)
    assert_promise(found.partial_fit(form(X[seen:]), None, weights[seen:]), X, weights, once=True)
    assert found.components_.dtype == rest.components_.dtype


def test_a_plain_fit_does_not_store_its_rows(path, random):
    wide = random.random((100, 2000))
    found = reloaded(PCA(2).fit(wide), path)
    assert path.stat().st_size < wide.nbytes / 10
    with pytest.raises(ValueError, match="needs exact moments"):
        found.partial_fit(wide)


@pytest.mark.parametrize("solved", [False, True])
@pytest.mark.parametrize("rows", [4, 50])
def test_a_model_from_a_gpu_opens_without_cupy(solved, rows, cupy, path, random, monkeypatch):
    X = decaying(random, rows, 6)
    pca = (PCA.fit if solved else PCA.partial_fit)(PCA(2, backend="cuda"), cupy.asarray(X))
    pickled = pickle.dumps(pca)
    pca.save(path)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert b"cupy" not in pickled
    assert b"stand_in" not in pickled
    for found in (gpupca.load(path), pickle.loads(pickled)):
        assert_allclose(found.transform(X), PCA(2).fit_transform(X), atol=1e-9)


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    pca = PCA(2).fit(np.eye(4))
    pca.save(path)
    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        PCA().save(path)
    trimmed = PCA(2).fit(np.eye(4))
    trimmed.components_ = trimmed.components_[:1]
    with pytest.raises(ValueError, match=r"model\.npz was not written.*'explained_variance'"):
        trimmed.save(path)
    for failure in (OSError(28, "No space left on device"), KeyboardInterrupt()):

        def fail(file, failure=failure, **arrays):
            file.write(b"half")
            raise failure

        monkeypatch.setattr(np, "savez", fail)
        with pytest.raises(type(failure)):
            pca.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_paths(tmp_path):
    pca, plain, link = PCA(1).fit(np.eye(3)), tmp_path / "no suffix", tmp_path / "link"
    pca.save(str(plain))
    plain.chmod(0o600)
    link.symlink_to(plain)
    PCA(2).fit(np.eye(3)).save(link)
    assert link.is_symlink()
    assert (gpupca.load(plain).n_components_, plain.stat().st_mode & 0o777) == (2, 0o600)
    for call in (pca.save, gpupca.load):
        with pytest.raises(FileNotFoundError, match=r"absent.model\.npz"):
            call(tmp_path / "absent" / "model.npz")
    os.mkfifo(tmp_path / "pipe")
    for not_a_file in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(OSError, match="folder or a device"):
            pca.save(not_a_file)


def test_a_file_cut_or_changed_anywhere_is_refused_or_unharmed(path, random):
    X = random.random((20, 4))
    pca = PCA(2, scale=True).fit(X)
    pca.save(path)
    whole = path.read_bytes()
    for length in (0, 1, *random.integers(len(whole), size=60)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"model\.npz cannot be loaded: it is cut short"):
            gpupca.load(path)
    messages = []
    for place in random.integers(len(whole), size=400):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert_same(gpupca.load(path), pca, X)
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) > 200
    assert all("model.npz cannot be loaded" in message for message in messages)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: np.save(file, np.eye(2)), "not an .npz"),
        (lambda file: pickle.dump(PCA(), file), "not an .npz"),
        (lambda file: np.savez(file, X=np.eye(2)), r"not a gpupca model.*\['X'\]"),
        (lambda file: np.savez(file, gpupca_format=2), "format 2, from a newer gpupca.*Upgrade"),
        (lambda file: np.savez(file, gpupca_format="1"), "format is '1'"),
        (lambda file: np.savez(file, gpupca_format=1, header={}), "damaged.*allow_pickle"),
    ],
)
def test_other_files(write, cause, path):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match=rf"model\.npz cannot be loaded: .*{cause}"):
        gpupca.load(path)


@pytest.mark.parametrize("name", sorted(path.name for path in RELEASED.glob("format-1-*.npz")))
def test_each_missing_or_wrong_part_is_refused(name, path):
    with np.load(RELEASED / name) as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].item())

    def variants():
        for key, array in arrays.items():
            yield {other: arrays[other] for other in arrays if other != key}
            yield arrays | {key: np.stack([array, array])}
            if key != "header":
                yield arrays | {key: array.astype(str)}
            if array.dtype.kind == "f" and key != "var":
                yield arrays | {key: array * np.nan}
        if (scatter := arrays.get("stream_scatter")) is not None:
            yield from (
                arrays | {"stream_scatter": bad} for bad in (-scatter, scatter.astype("f2"))
            )
        edits = [{other: header[other] for other in header if other != key} for key in header]
        edits += [header | {key: [[0]]} for key in header]
        edits += [header | {"n_features": 99}, header | {"output": "?"}]
        edits += [header | {"n_samples": -1}] * ("n_samples" in header)
        edits += [header | {"parameters": header["parameters"] | {"whiten": 7}}]
        edits += [header | {"parameters": {}}, header | {"estimator": "ICA"}]
        yield from (arrays | {"header": json.dumps(edit)} for edit in edits)

    for variant in variants():
        np.savez(path, **variant)
        with pytest.raises(ValueError, match=r"model\.npz cannot be loaded"):
            gpupca.load(path)


# The files in released/ stand for users' own. They are never written again.
ROWS = (np.arange(240.0).reshape(40, 6) ** 2 % 23) * np.arange(1, 7) + 100


@pytest.mark.parametrize(
    ("name", "make", "seen", "form"),
    [
        (
            "moments",
            PCA(3, whiten="zca", whiten_eps=0.5, scale=True),
            30,
            lambda X: pd.DataFrame(X.astype("f4"), columns=list("abcdef")),
        ),
        ("rows", IncrementalPCA(2, feature_axis=-1), 4, np.asarray),
        ("sparse-rows", PCA(2, center=False), 4, scipy.sparse.csr_array),
    ],
)
def test_format_1_opens_whole(name, make, seen, form):
    found, fresh = gpupca.load(RELEASED / f"format-1-{name}.npz"), clone(make)
    fresh.partial_fit(form(ROWS[:seen]))
    assert type(found) is type(fresh)
    assert found.get_params() == fresh.get_params()
    assert_equal(found.get_feature_names_out(), fresh.get_feature_names_out())
    assert (found.n_samples_, found.report_.backend) == (seen, "cpu")
    assert_promise(found, ROWS[:seen], once=True)
    assert_allclose(found.transform(form(ROWS)), fresh.transform(form(ROWS)), atol=1e-5)
    assert_promise(found.partial_fit(form(ROWS[seen:])), ROWS, once=True)
