"""Run `nox` for every check, or `nox -s NAME` for one."""

import shutil
import sys
from pathlib import Path

import nox

ROOT = Path(__file__).parent
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
USE_KERNELS = """
import importlib.resources, numpy, gpupca
print(gpupca.PCA(2).fit(numpy.eye(40_000, 32)).report_)
assert (importlib.resources.files("gpupca_kernels") / "centre.cu").is_file()
"""


def install(session, group):
    session.install("-e", ".", *nox.project.dependency_groups(PROJECT, group))


@nox.session
def lint(session):
    """Style, types and import layers."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def tests(session):
    """The test suite. Arguments after -- go to pytest."""
    install(session, "test")
    session.run("pytest", *session.posargs)


@nox.session
def cupy(session):
    """The CUDA code against NVIDIA's compiler and the real CuPy, which need no card."""
    if sys.platform != "linux":
        session.skip("NVIDIA's wheels are tested on Linux")
    install(session, "cupy")
    session.run("pytest", *(ROOT / "tests" / "with_cupy").glob("test_*.py"))


@nox.session
def packaging(session):
    """Install the built wheel, then the last commit by git URL, and use each from elsewhere."""
    folder = Path(session.create_tmp()).resolve()
    shutil.rmtree(folder / "dist", ignore_errors=True)
    session.install("build")
    session.run("python", "-m", "build", "--outdir", folder / "dist", silent=True)
    session.chdir(folder)
    wine, (wheel,) = ROOT / "examples" / "wine.csv", folder.glob("dist/*.whl")
    for source in (wheel.as_uri(), f"git+{ROOT.as_uri()}"):
        session.install(source)
        session.run("python", "-c", USE_KERNELS, env={"PYTHONPATH": None})
        session.run("gpupca", "info", env={"PYTHONPATH": None})
        session.install(f"gpupca[files,plot] @ {source}")
        session.run("gpupca", "fit", wine, "--report", "report.html", env={"PYTHONPATH": None})
        session.run("python", "-m", "pip", "uninstall", "--yes", "--quiet", "gpupca")


@nox.session(default=False)
def examples(session):
    """The examples that download a model from Hugging Face."""
    install(session, "examples")
    session.run("pytest", ROOT / "tests" / "with_models" / "test_examples.py")


@nox.session(default=False)
def benchmarks(session):
    """gpupca beside its peers. Arguments after -- go to python -m benchmarks."""
    install(session, "benchmarks")
    session.run("python", "-m", "benchmarks", *session.posargs)
