"""Each name, keyword and constant that we or the stand-in take from CuPy is really there."""

import ast
import functools
import inspect
import re

import cupy
import cupy.cublas
import cupyx
import cupyx.scipy.sparse
import pytest

from gpupca import PCA, show_config

from .. import stand_in
from ..processes import ROOT
from ..stand_in import arrays, cublas, machine, sparse

ROOTS = {
    "cupy": cupy,
    "xp": cupy,
    "cupyx": cupyx,
    "cublas": cupy.cuda.cublas,
    "runtime": cupy.cuda.runtime,
    "pool": cupy.cuda.MemoryPool,
}
SOURCES = [
    # Matplotlib's `set` would be taken for CuPy's.
    *(path for path in (ROOT / "gpupca").rglob("*.py") if path.parent.name != "plot"),
    *(ROOT / "benchmarks" / "gpu").glob("*.py"),
    ROOT / "benchmarks" / "parts" / "cuda.py",
]
ARRAY_NAMES = [name for name in vars(arrays.ndarray) if not name.startswith("_")]
SPARSE_NAMES = [name for name in vars(sparse.spmatrix) if not name.startswith("_")]


def parameters(function):
    """Compiled functions give their signature only in their docstring's first line."""
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        listed = re.search(r"\((.*)\)", function.__doc__.strip().splitlines()[0])[1]
        return [part.partition("=")[0].split()[-1] for part in listed.split(",") if part.strip()]


def resolve(node):
    """The CuPy object that an expression such as `backend.xp.linalg.qr` names, if any."""
    path = re.fullmatch(r"(?:[\w.]+\.(?=xp\.))?(\w+)((?:\.\w+)+)", ast.unparse(node))
    if path and path[1] in ROOTS and path[2] != ".submit":
        return functools.reduce(getattr, path[2][1:].split("."), ROOTS[path[1]])
    return getattr(cupy.ndarray, node.attr) if node.attr in ("astype", "get", "set") else None


def check(code):
    """How many uses of CuPy the code has. Raises at a wrong one."""
    nodes = list(ast.walk(ast.parse(code)))
    found = {node: resolve(node) for node in nodes if isinstance(node, ast.Attribute)}
    for call in nodes:
        if isinstance(call, ast.Call) and call.keywords and found.get(call.func):
            known = parameters(found[call.func])
            assert {keyword.arg for keyword in call.keywords} <= set(known), ast.unparse(call)
    return sum(value is not None for value in found.values())


def test_our_names_and_keywords_exist():
    assert sum(check(path.read_text(encoding="utf-8")) for path in SOURCES) > 200


@pytest.mark.parametrize(
    "code",
    [
        "cupy.cuda.Stream(nonblocking=True)",
        "backend.xp.linalg.svd(a, full_matrix=False)",
        "block.astype(dtype, coppy=False)",
        "cublas.gemmBatchedStridedEx",
    ],
)
def test_a_planted_misspelling_is_caught(code):
    with pytest.raises((AssertionError, AttributeError)):
        check(code)


@pytest.mark.parametrize(
    ("ours", "real", "names"),
    [
        (arrays.ndarray, cupy.ndarray, ARRAY_NAMES),
        (sparse.spmatrix, cupyx.scipy.sparse.csr_matrix, SPARSE_NAMES),
        (machine.Stream, cupy.cuda.Stream, ["record", "wait_event", "synchronize"]),
        (machine.Event, cupy.cuda.Event, ["synchronize"]),
        (machine.Pool, cupy.cuda.MemoryPool, ["free_bytes", "used_bytes", "get_limit"]),
        (cupy.cuda.Device, cupy.cuda.Device, ["attributes", "id"]),
    ],
)
def test_the_stand_ins_methods_are_cupys(ours, real, names):
    assert all(hasattr(ours, name) and hasattr(real, name) for name in names)


def test_the_stand_ins_constants_are_cupys():
    constants = {name: value for name, value in vars(cublas).items() if name.startswith("CUBLAS")}
    assert constants.items() <= vars(cupy.cuda.cublas).items()
    assert cublas.TYPE_CODES.items() <= vars(cupy.cuda.runtime).items()
    attributes = [name for name in stand_in.machine.H100 if name[0].isupper()]
    assert all(hasattr(cupy.cuda.runtime, f"cudaDevAttr{name}") for name in attributes)


def test_the_stand_in_reads_cublas_arguments_in_cupys_order():
    order = "handle transa transb m n k alpha A Atype lda strideA B Btype ldb strideB beta C Ctype "
    order += "ldc strideC batchCount computeType algo"
    assert parameters(cupy.cuda.cublas.gemmStridedBatchedEx) == order.split()
    assert parameters(cupy.cuda.cublas.gemmEx) == re.sub(r"stride\w|batchCount", "", order).split()


def test_real_cupy_gives_a_card_or_a_cure(capsys):
    show_config()
    printed = capsys.readouterr().out
    assert "cupy-cuda13x" in printed
    if "cuda:0" not in printed:
        assert re.search(r"CUDA is unusable \(.*\)\. (Install|Check)", printed)
        with pytest.raises(RuntimeError, match="backend='cpu'"):
            PCA(backend="cuda").fit([[0, 1], [1, 0]])
