"""What is installed, and which backends work."""

import platform
from importlib import metadata

from . import backends

PACKAGES = ("gpupca", "numpy", "scipy", "numba", "scikit-learn", "cupy")


def show_config() -> None:
    """Print versions, the CPU's features and the GPUs, or why none can be used and the cure."""
    versions = {
        name: distribution.version
        for distribution in metadata.distributions()
        if (name := distribution.name or "") in PACKAGES or name.startswith("cupy-")
    }
    packages = (f"{name} {version}" for name, version in sorted(versions.items()))
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    print(", ".join(packages))
    print(*backends.describe(), sep="\n")
