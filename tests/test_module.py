"""The nn.Module that to_torch makes."""

import copy
import io
import runpy
import warnings

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import gpupca
from gpupca import PCA

from .processes import ROOT
from .promise import decaying

KINDS = {
    "plain": {"n_components": 4},
    "whitened": {"n_components": 4, "whiten": True, "scale": True},
    "zca": {"whiten": "zca", "whiten_eps": 1e-3, "scale": True},
    "low-rank zca": {"n_components": 3, "whiten": "zca"},
    "uncentred": {"n_components": 4, "center": False},
}


@pytest.fixture
def X(random):
    return torch.from_numpy(decaying(random, 200, 10) + 10_000).float()


@pytest.fixture(params=KINDS)
def pca(request, X):
    return PCA(**KINDS[request.param]).fit(X)


def assert_close(found, expected, error=1e-5):
    found, expected = (torch.as_tensor(each).detach().double() for each in (found, expected))
    assert_allclose(found, expected, rtol=0, atol=error * float(expected.abs().max()))


def test_it_is_transform_and_its_inverse(pca, X):
    module, scores = pca.to_torch(), pca.transform(X)
    assert not list(module.parameters())
    assert module(X).dtype == module.inverse(scores).dtype == torch.float32
    assert_close(module(X), scores)
    assert_close(module.inverse(scores), pca.inverse_transform(scores), 2e-7)
    assert_close(module(X[0]), scores[0])
    assert_close(module(X.reshape(4, 50, 10)).reshape(200, -1), scores)
    pca.components_ *= 0
    assert_close(module(X), scores)


@pytest.mark.parametrize("kind", KINDS)
def test_a_float64_fit_serves_both_precisions(kind, random):
    X = torch.from_numpy(decaying(random, 200, 10) + 1e5)
    pca = PCA(**KINDS[kind]).fit(X)
    module, scores = pca.to_torch(), pca.transform(X)
    assert_close(module(X), scores, 1e-12)
    assert_close(module.inverse(scores), pca.inverse_transform(scores), 1e-13)
    assert module(X.float()).dtype == torch.float32
    assert_close(module(X.float()), pca.transform(X.float()))


def test_it_is_differentiable(pca, X):
    module, x = pca.to_torch(), (X[:3].double() - 10_000).requires_grad_()
    assert torch.autograd.gradcheck(module, x)
    assert torch.autograd.gradcheck(module.inverse, module(x).detach().mul(0).requires_grad_())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_and_casts_leave_it_right(dtype, pca, X):
    module, scores = pca.to_torch(), pca.transform(X)
    with torch.autocast("cpu", dtype):
        assert_close(module(X), scores)
        assert_close(module.inverse(scores), pca.inverse_transform(scores), 2e-7)
        assert_close(module(X.to(dtype)), pca.transform(X.to(dtype)))
    whole = torch.nn.Sequential(module, torch.nn.Linear(scores.shape[1], 2)).to(dtype).to("cpu")
    assert whole(X).dtype == whole(X.to(dtype)).dtype == dtype
    assert_close(module(X), scores, torch.finfo(dtype).eps)
    assert whole.double()(X).dtype == torch.float64
    assert_close(module(X), pca.transform(X.double()), 1e-12)
    assert_array_equal(module.float()(X), pca.to_torch()(X))
    assert module.to("meta", dtype)(X.to("meta")).shape == scores.shape


def test_state_dict_and_copies(pca, X):
    module, file = pca.to_torch(), io.BytesIO()
    other = copy.copy(pca).fit(torch.randn(50, 10, dtype=torch.float64)).to_torch()
    torch.save(module.half().state_dict(), file)
    file.seek(0)
    other.load_state_dict(torch.load(file))
    assert_array_equal(other(X), pca.to_torch()(X))
    assert_array_equal(
        copy.deepcopy(other).share_memory().inverse(other(X)), module.float().inverse(other(X))
    )


@pytest.fixture
def quietly():
    """Torch's compilers warn of their own internals."""
    with warnings.catch_warnings():
        for category in (DeprecationWarning, FutureWarning):
            warnings.simplefilter("ignore", category)
        yield


@pytest.fixture
def maps(X):
    maps = X.reshape(10, 4, 5, 10).permute(0, 3, 1, 2).contiguous()
    return PCA(3, whiten="zca", feature_axis=1).fit(maps), maps


@pytest.mark.usefixtures("quietly")
def test_compile(maps):
    pca, X = maps
    compiled, x = torch.compile(pca.to_torch(), fullgraph=True), X.clone().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(compiled(X), pca.transform(X))
    expected = torch.autograd.grad(pca.transform(x).square().sum(), x)[0]
    assert_close(torch.autograd.grad(compiled(x).square().sum(), x)[0], expected)


@pytest.mark.usefixtures("quietly")
def test_export_and_onnx(pca, X, tmp_path):
    module, shapes = pca.to_torch().eval(), [{0: torch.export.Dim("batch")}]
    torch.export.save(
        torch.export.export(module, (X[:4],), dynamic_shapes=shapes), tmp_path / "m.pt2"
    )
    torch.onnx.export(module, (X[:4],), tmp_path / "m.onnx", dynamic_shapes=shapes, verbose=False)
    assert_close(torch.export.load(tmp_path / "m.pt2").module()(X), pca.transform(X))
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert_close(session.run(None, {"x": X.numpy()})[0], pca.transform(X))


@pytest.mark.usefixtures("quietly")
def test_maps_in_onnx(maps, tmp_path):
    pca, X = maps
    module = pca.to_torch().eval()
    torch.onnx.export(module, (X,), tmp_path / "m.onnx", verbose=False)
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": X.numpy()})[0]
    assert_close(found, pca.transform(X))
    assert_close(module.inverse(module(X)), pca.inverse_transform(found), 2e-7)


def test_errors(X):
    with pytest.raises(NotFittedError):
        PCA().to_torch()
    with pytest.raises(ValueError, match=r"shape \(200, 1\), but this module takes 10 features"):
        PCA(2).fit(X).to_torch()(X[:, :1])
    state = (module := PCA(2).fit(X).to_torch()).state_dict()
    with pytest.raises(ValueError, match=r"mean was cast to torch\.float16"):
        module.load_state_dict({name: value.half() for name, value in state.items()})
    with pytest.raises(ValueError, match="float32's range"):
        PCA(whiten=True).fit(1e-60 * np.eye(3)).to_torch()


@pytest.mark.usefixtures("quietly")
def test_the_example_trains_and_serves(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "zca_network.py"))
    accuracy, same = (line.split()[-1] for line in capsys.readouterr().out.splitlines())
    assert float(accuracy) > 0.95
    assert same == "True"
    assert gpupca.load("whitening.npz").whiten == "zca"
