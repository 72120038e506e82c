"""RawKernel: the same CUDA text, compiled for the CPU by the C++ compiler in the ziglang wheel."""

import atexit
import ctypes
import functools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from . import arrays, machine

HERE = Path(__file__).parent
_DTYPES = {"__half": "f2", "float": "f4", "double": "f8"}
_folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
atexit.register(_folder.cleanup)


class RawKernel:
    def __init__(self, code, name):
        self.code, self.name = code, name
        macros = dict(re.findall(r"^#define (\w+) (.*)$", code, re.MULTILINE))
        declared = re.search(rf"void {name}\((.*?)\)", code, re.DOTALL)[1].split(",")
        # For each pointer, the dtype that it must have; stored data may arrive as bytes.
        self.parameters = [
            _DTYPES.get(macros.get(found[1], found[1]) if found[1] != "STORED" else "", "")
            if (found := re.search(r"(\w+)\*", parameter))
            else int
            for parameter in declared
        ]
        assert all("*" in parameter or "long long" in parameter for parameter in declared)

    def __call__(self, grid, block, args):
        shape = np.array([(*sizes, 1)[:2] for sizes in (grid, block)], np.uint32)
        assert shape.all(), "CUDA_ERROR_INVALID_VALUE"
        assert shape[0, 1] < 2**16, "CUDA_ERROR_INVALID_VALUE"
        assert shape[1].prod() <= 1024, "CUDA_ERROR_INVALID_VALUE"
        values, bits = arrays.unwrap(args), []
        for value, wanted in zip(values, self.parameters, strict=True):
            assert type(value) is (int if wanted is int else np.ndarray)
            assert wanted in (int, "") or value.dtype == wanted
            bits.append(value if wanted is int else value.ctypes.data)
        machine.state.launch(self.name, [value for value in values if type(value) is not int])
        arguments = np.array(bits, np.int64)
        _compile(self.code, self.name, len(bits))(shape.ctypes, arguments.ctypes)


@functools.cache
def _compile(code, name, count):
    arguments = ", ".join(f"arguments[{index}]" for index in range(count))
    folder = Path(tempfile.mkdtemp(dir=_folder.name))
    (folder / "kernel.cpp").write_text(
        f"#include <cuda_fp16.h>\n{code}\n"
        'extern "C" void launch(const Dimensions* shape, const Argument* arguments) {\n'
        f"    each_thread(shape, [&] {{ {name}({arguments}); }});\n}}\n"
    )
    command = [sys.executable, "-m", "ziglang", "cc", "-std=c++20", "-O1", "-shared", "-nostdinc++"]
    command += ["-fno-exceptions", "-s", f"-I{HERE}", "kernel.cpp", "-o", "kernel.so"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if run.returncode:
        raise RuntimeError(f"{name}.cu does not compile:\n{run.stderr}")
    return ctypes.CDLL(str(folder / "kernel.so")).launch
