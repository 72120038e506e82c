import functools
import sys

import numpy as np
import pytest

from gpupca import backends

from .promise import SOLVERS
from .stand_in import installed

GPU = pytest.param("gpu", marks=pytest.mark.gpu)


@functools.cache
def real_gpu():
    return backends.find_gpu(None)


@pytest.fixture
def stand_in(monkeypatch):
    """Puts a machine with two imitated cards in CuPy's place."""
    real_gpu()
    with installed() as machine:
        # Small blocks let data of a test's size span several.
        monkeypatch.setattr("gpupca.backends.cuda.backend.LARGEST_BLOCK", 2**23)
        yield machine
        assert not machine.faults


@pytest.fixture(params=["stand-in", GPU])
def cupy(request):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    elif isinstance(real_gpu(), str):
        pytest.skip("needs an NVIDIA GPU")
    return sys.modules["cupy"]


def pytest_collection_modifyitems(items):
    """A module whose arithmetic is the same without AVX2 says so, and is spared that run."""

    def repeats(item):
        return "without-avx2" in item.name and getattr(item.module, "SAME_WITHOUT_AVX2", False)

    items[:] = [item for item in items if not repeats(item)]


@pytest.fixture(params=["cpu", "cpu-without-avx2", "stand-in", GPU])
def backend(request, monkeypatch):
    """A value for the `backend` parameter, with whatever it needs set up."""
    if request.param == "cpu-without-avx2":  # As on Arm, cheap products are then BLAS's float32.
        monkeypatch.setattr("gpupca.backends.cpu_kernels.HAS_FAST_INT16", False)
    elif request.param == "stand-in":
        request.getfixturevalue("stand_in")
    elif request.param == "gpu" and isinstance(real_gpu(), str):
        pytest.skip("needs an NVIDIA GPU")
    return "cpu" if request.param.startswith("cpu") else "cuda"


@pytest.fixture
def short_runs(monkeypatch):
    """Data of a test's size is then read, and streamed, in several runs."""
    monkeypatch.setattr("gpupca.sources.parts.RUN_BYTES", 2**19)
    monkeypatch.setattr("gpupca.stream.HOST_WAIT", 2**19)


@pytest.fixture(params=SOLVERS)
def solver(request):
    return request.param


@pytest.fixture
def random():
    return np.random.default_rng(0)
