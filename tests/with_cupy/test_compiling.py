"""Every CUDA file compiles with NVIDIA's compiler, which needs no card."""

import itertools
from importlib.resources import files

import numpy as np
import pytest
from cupy_backends.cuda.libs import nvrtc

from gpupca.backends.cuda import compiled

F2, F4, F8 = map(np.dtype, ("f2", "f4", "f8"))
HEADERS = files("nvidia.cu13") / "include"


def variants():
    """Each stored type, and each combination of the other definitions."""
    import ml_dtypes  # noqa: F401  It tells NumPy about bfloat16.

    stored = map(np.dtype, compiled._C_TYPES)
    types = [(F4, F2), (F8, F2), (F4, F4), (F8, F8)]
    flags = [(True, True), (True, False), (False, True)]
    others = itertools.product(types, (False, True), flags)
    for kind, ((real, out), transposed, (measures, writes)) in zip(itertools.cycle(stored), others):
        definitions = {"STORED": kind, "REAL": real, "OUT": out, "TRANSPOSED": transposed}
        yield "centre", definitions | {"MEASURES": measures, "WRITES": writes}
    for product in (F4, F8):
        yield "add_chunks", {"PRODUCT": product}


def compile_for(architecture, code):
    program = nvrtc.createProgram(code, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"-arch={architecture}", "-ftz=true", f"-I{HEADERS}"])
    except nvrtc.NVRTCError:
        raise SyntaxError(nvrtc.getProgramLog(program)) from None
    else:
        return nvrtc.getCUBIN(program)
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_89", "sm_90"])
def test_every_variant_compiles(architecture):
    for name, definitions in variants():
        assert name.encode() in compile_for(architecture, compiled.source(name, **definitions))


def test_every_file_has_a_variant():
    names = {file.name for file in files("gpupca_kernels").iterdir() if file.name.endswith(".cu")}
    assert names == {f"{name}.cu" for name, _ in variants()}


def test_a_planted_syntax_error_is_caught():
    code = compiled.source("add_chunks", PRODUCT=F4).replace("return;", "return")
    with pytest.raises(SyntaxError, match="error"):
        compile_for("sm_90", code)
