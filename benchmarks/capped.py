"""Fit one file on Linux, perhaps under a cap: python -m benchmarks.capped FILE K REPEATS [BYTES]"""

import json
import re
import resource
import sys
from pathlib import Path

from . import measure


def main(path, components, repeats, cap=None):
    if cap:
        resource.setrlimit(resource.RLIMIT_AS, (int(cap), int(cap)))
    import gpupca

    pca = gpupca.PCA(int(components), backend="cpu")
    (times,) = measure.in_turns([lambda: pca.fit(gpupca.read(path))], min(int(repeats), 2) + 1)
    status = Path("/proc/self/status").read_text()
    peaks = {
        name: 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])
        for name, field in [("address space", "VmPeak"), ("resident", "VmHWM")]
    }
    print(json.dumps(peaks | {"times": times[1:], "variances": pca.explained_variance_.tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
