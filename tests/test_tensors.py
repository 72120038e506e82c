"""Torch's tensors, other DLPack arrays and DataLoaders, in and out."""

import contextlib
import gc
import types
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils.data import DataLoader, TensorDataset

from gpupca import PCA, IncrementalPCA
from gpupca.sources.foreign import shared

from .processes import run_python
from .promise import FAST, assert_promise, decaying

SAME_WITHOUT_AVX2 = True
METHODS = ["transform", "inverse_transform", "reconstruction_error", "score_samples"]
LAYOUTS = {
    "contiguous": lambda t: t,
    "transposed": lambda t: t.T.contiguous().T,
    "strided": lambda t: t.repeat_interleave(2, 1)[:, ::2],
    "negated view": lambda t: torch._neg_view(-t),
    "needs gradients": lambda t: t.clone().requires_grad_(),
    "parameter": torch.nn.Parameter,
}


@pytest.fixture
def X(random):
    return torch.from_numpy(decaying(random, 300, 12) + 5)


def values(tensor):
    return tensor.detach().cpu().to_dense().double().resolve_neg().numpy()


@pytest.mark.parametrize("rows", [60, FAST // 40 + 3])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_dtypes_and_layouts(rows, layout, dtype, random):
    X = LAYOUTS[layout](torch.from_numpy(decaying(random, rows, 40) + 2).to(dtype))
    before, pca = values(X).copy(), PCA(4)
    scores = pca.fit_transform(X)
    assert_promise(pca, before)
    assert type(pca.components_) is np.ndarray
    assert type(scores) is torch.Tensor
    assert scores.dtype == (dtype if dtype == torch.float64 else torch.float32)
    expected = (before - before.mean(0)) @ pca.components_.T
    assert_allclose(values(scores), expected, atol=1e-5 * expected.max())
    assert_array_equal(values(X), before)


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t.to(torch.uint8),
        lambda t: t.long(),
        lambda t: t > 5,
        lambda t: t.to(torch.float8_e4m3fn),
        lambda t: (t * (t > 5)).to_sparse(),
        lambda t: (t * (t > 5)).bfloat16().to_sparse_csr(),
        lambda t: t[:, :1].expand(-1, 3),
    ],
)
@pytest.mark.filterwarnings("ignore:Sparse .* beta state", "ignore:Sparse invariant")
def test_other_kinds_of_tensor(form, X, backend):
    pca, X = PCA(1, backend=backend), form(X)
    scores = pca.fit_transform(X)
    assert_promise(pca, values(X))
    assert_allclose(scores.numpy(), pca.transform(values(X)), atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layout", ["contiguous", "transposed", "needs gradients"])
def test_a_tensor_is_not_copied(dtype, layout):
    X = LAYOUTS[layout](torch.ones(5, 3, dtype=dtype))
    assert shared(X).ctypes.data == X.data_ptr()


@pytest.mark.parametrize("method", METHODS)
def test_each_method_gives_a_tensor(method, X):
    call = getattr(PCA().fit(X), method)
    assert_array_equal(call(X).numpy(), call(X.numpy()))
    assert_allclose(call(list(X.split(70))).numpy(), call(X.numpy()), atol=1e-10)
    assert_array_equal(call(list(X[:5].clone().requires_grad_())).detach(), call(X[:5]))


def test_tensors_as_weights_and_with_frames_out(X):
    weights = (torch.arange(300) % 3).bfloat16().requires_grad_()
    pca = PCA(2).fit(X, sample_weight=weights)
    assert_promise(pca, values(X), values(weights))
    assert pca.score(X, sample_weight=weights) == pca.score(values(X), None, values(weights))
    frame = pca.set_output(transform="pandas").transform(X.clone().requires_grad_())
    assert isinstance(frame, pd.DataFrame)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "options",
    [{}, {"whiten": True, "scale": True}, {"whiten": "zca", "whiten_eps": 0.1, "scale": True}],
)
def test_gradients(method, options, random):
    X = torch.from_numpy(random.standard_normal((4, 5, 3)) * np.arange(1, 6)[:, None] + 9)
    pca = PCA(3, feature_axis=1, **options).fit(X)
    given = (pca.transform(X) if method == "inverse_transform" else X).clone().requires_grad_()
    assert torch.autograd.gradcheck(getattr(pca, method), given)
    assert torch.autograd.gradgradcheck(getattr(pca, method), given[:1])
    with torch.no_grad():
        assert not getattr(pca, method)(given).requires_grad


def test_gradients_reach_half_precision_batches_once(X, monkeypatch):
    monkeypatch.setattr("gpupca.sources.parts.RUN_BYTES", 400)
    pca, leaf, seen = PCA(2).fit(X), X.bfloat16().requires_grad_(), []
    leaf.register_hook(seen.append)
    torch.cat(list(pca.transform_batches(leaf))).relu_().sum().backward()
    expected = (values(pca.transform(leaf)) > 0) @ pca.components_
    assert len(seen) == 1
    assert_allclose(values(leaf.grad), expected, atol=1e-2)


@pytest.mark.parametrize("method", METHODS[2:])
def test_float32_gradients_of_a_small_miss(method, random):
    X = random.standard_normal((500, 3)) @ random.standard_normal((3, 16)) + 1e4
    X = torch.from_numpy(X + 0.01 * random.standard_normal(X.shape)).float()
    call, both = getattr(PCA(3).fit(X), method), (X.requires_grad_(), X.double())
    single, double = (torch.autograd.grad(call(x).sum(), x)[0] for x in both)
    assert_allclose(single, double, atol=1e-6 * double.max())


def test_later_changes_do_not_reach_a_gradient(X):
    pca, leaf = PCA(2).fit(X), X.clone().requires_grad_()
    hidden, expected = leaf * 1, pca.components_.sum(0)
    scores = pca.transform([hidden, X.numpy()])
    hidden.relu_()
    pca.components_ *= -1
    scores.sum().backward()
    assert_allclose(leaf.grad[0], expected)


def test_a_data_loader_is_a_stream(X, backend):
    loader = DataLoader(TensorDataset(X.bfloat16(), torch.arange(300)), batch_size=64)
    pca = PCA(3, backend=backend).fit(loader)
    assert_promise(pca, values(X.bfloat16()), once=True)
    assert_allclose(pca.transform(loader).numpy(), pca.transform(X.bfloat16()), atol=1e-5)
    assert [len(scores) for scores in pca.transform_batches(loader)] == [64] * 4 + [44]
    with pytest.raises(TypeError, match="reads X twice, but a DataLoader"):
        pca.fit_transform(loader)
    with pytest.raises(TypeError, match=r"TensorDataset\. Pass a DataLoader"):
        pca.fit(loader.dataset)


@pytest.mark.parametrize(
    "labels",
    [
        lambda n: [torch.zeros(n)],
        lambda n: [torch.zeros(n, 1)],
        lambda n: [("cat",) * n, torch.arange(n)],
        lambda n: [{"id": torch.arange(n)}],
    ],
)
@pytest.mark.parametrize("kind", [PCA, IncrementalPCA])
def test_of_a_lone_pair_the_first_item_is_used(labels, kind, X):
    pca = kind(3)
    for batch in X.split(12):
        pca.partial_fit([batch, *labels(len(batch))])
    assert_promise(pca, values(X), once=True)
    assert_array_equal(pca.transform((X, *labels(300))), pca.transform(X))
    assert kind(3).fit((X, *labels(300))).n_samples_ == 300


def test_batches_are_never_taken_for_labels(X):
    assert PCA(2).fit([X[:150], X[150:]]).n_samples_ == 300
    assert PCA(2).partial_fit([X[:100], X[100:]]).n_samples_ == 300
    assert PCA(2).partial_fit([X, X[:, :5]]).n_samples_ == 300
    with pytest.raises(ValueError, match=r"an \(x, y\) pair or two batches"):
        PCA(2).partial_fit([X, X])
    with pytest.raises(ValueError, match="list of arrays of different lengths"):
        PCA(2).fit(DataLoader(X.split([100, 110, 90]), batch_size=3, collate_fn=list))
    with pytest.raises(ValueError, match=r"batch 1 has 5 columns.*\(x, y\) pair, pass x"):
        PCA(2).fit([X, X[:, :5]])
    with pytest.raises(ValueError, match="In batch 1: Expected 2D"):
        PCA(2).fit([X, X[:, 0], X])


def test_a_stream_keeps_no_graph_and_no_buffer(X):
    pca, buffer = PCA(2), torch.empty(100, 12, dtype=X.dtype)
    for batch in X.split(100):
        pca.partial_fit(buffer.copy_(batch))
    assert_promise(pca, values(X), once=True)
    hidden = X.clone().requires_grad_() * 2
    watched, small = weakref.ref(hidden), PCA(2).fit(hidden)
    pca.partial_fit(hidden)
    del hidden
    gc.collect()
    assert watched() is None
    assert small.merge(pca).n_samples_ == 900


def test_tensors_that_cannot_be_read(X):
    pca = PCA(2).fit(X)
    with warnings.catch_warnings(action="ignore"):
        nested = torch.nested.nested_tensor([X[:3], X[:4]])
    with pytest.raises(TypeError, match="Nested"):
        pca.fit(nested)
    with pytest.raises(TypeError, match=r"cannot be read .*to_torch\(\)"):
        pca.transform(X.to("meta"))
    with pytest.raises(TypeError, match=r"to_torch\(\)"):
        torch.vmap(pca.transform)(X.reshape(3, 100, 12))
    with pytest.raises(ValueError, match="Complex"):
        pca.fit(X * 1j)
    X[7, 3] = torch.inf
    with pytest.raises(ValueError, match="infinity at row 7, column 3"):
        pca.fit(X.bfloat16())


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_any_dlpack_array(X):
    pca = PCA(2).fit(OnlyDLPack(X))
    assert_promise(pca, values(X))
    assert_array_equal(pca.transform(OnlyDLPack(X)), pca.transform(values(X)), strict=True)


def test_jax():
    """In a process of its own, since JAX's threads make any later fork unsafe."""
    script = """
import jax, jax.numpy as jnp, numpy as np
from gpupca import PCA
from tests.promise import assert_promise
values = np.random.default_rng(0).standard_normal((4, 50, 6)) * np.arange(6)
everywhere = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P("x"))
for dtype in jnp.float32, jnp.bfloat16:
    for X in jnp.asarray(values, dtype), jax.device_put(jnp.asarray(values, dtype), everywhere):
        scores = (pca := PCA(2, feature_axis=-1)).fit_transform(X)
        assert_promise(pca, np.asarray(X, float).reshape(-1, 6))
        assert type(scores) is np.ndarray and scores.shape == (4, 50, 2)
"""
    run_python("-c", script, JAX_NUM_CPU_DEVICES="2", JAX_PLATFORMS="cpu")


def test_torch_is_imported_only_by_callers(tmp_path):
    script = f"""
import sys, numpy, gpupca
pca = gpupca.PCA(2, whiten="zca", feature_axis=1).fit(numpy.random.rand(9, 4, 3))
pca.save({str(tmp_path / "m.npz")!r})
gpupca.load({str(tmp_path / "m.npz")!r}).transform([numpy.ones((2, 4, 3))])
assert "torch" not in sys.modules
"""
    run_python("-c", script)


@pytest.fixture
def on_card(cupy, request, monkeypatch):
    """Moves a tensor to the GPU or, beside the stand-in, makes one that claims to be there."""
    if "stand-in" not in request.node.name:
        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU that torch can use")
        return torch.Tensor.cuda

    class OnCard(torch.Tensor):
        is_cuda, is_cpu, device = True, False, torch.device("cuda:0")

        def __dlpack__(self, **options):
            return self.as_subclass(torch.Tensor).__dlpack__(**options)

    def from_dlpack(array):
        return torch.from_numpy(array._values).as_subclass(OnCard)

    def current_stream(device):
        return types.SimpleNamespace(synchronize=lambda: None)

    monkeypatch.setattr(torch, "from_dlpack", from_dlpack)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "current_stream", current_stream)
    monkeypatch.setattr(torch.cuda, "default_stream", lambda device: None)
    monkeypatch.setattr(torch.cuda, "Stream", lambda: None)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    return lambda tensor: tensor.as_subclass(OnCard)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("items", [3, FAST // (20 * 63) + 1])
def test_cuda_tensors_stay_on_their_card(dtype, items, on_card, random):
    maps = torch.from_numpy(decaying(random, items * 63, 20)).to(dtype).reshape(items, 7, 9, 20)
    X = on_card(maps.permute(0, 3, 1, 2).contiguous())
    pca = PCA(3, feature_axis=1)
    with torch.cuda.stream(torch.cuda.Stream()):
        scores = pca.fit_transform(X)
        assert (pca.report_.backend, scores.device) == ("cuda:0", X.device)
        assert_promise(pca, values(maps).reshape(-1, 20))
        assert_allclose(values(scores), pca.transform(values(X)), atol=1e-4)
        assert pca.transform(X.split(2)).device == X.device
        assert_promise(PCA(3, feature_axis=1).fit(iter(X.split(99))), values(maps).reshape(-1, 20))


def test_another_librarys_array_on_a_card_gives_numpy(cupy, X):
    pca = PCA(2).fit(array := OnlyDLPack(cupy.asarray(values(X))))
    assert pca.report_.backend == "cuda:0"
    assert_allclose(pca.transform(array), pca.transform(values(X)), atol=1e-12, strict=True)
