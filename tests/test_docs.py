"""The examples in the README, docs and examples folder run, and print what the pages say."""

import inspect
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from gpupca import PCA, IncrementalPCA
from gpupca.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in read(p)], ids=lambda p: p.name)
@pytest.mark.usefixtures("stand_in")
def test_examples(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, printed in EXAMPLE.findall(read(page)):
        exec(code, names)
        assert capsys.readouterr().out == printed


@pytest.fixture
def in_a_clone(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")


@pytest.mark.usefixtures("in_a_clone")
def test_the_first_command_prints_what_the_readme_shows(capsys):
    assert main(shlex.split(re.search(r"bin/gpupca (.*)", read(PAGES[0]))[1])) == 0
    assert f"```text\n{capsys.readouterr().out}```" in read(PAGES[0])
    assert Path("report.html").is_file()


@pytest.mark.usefixtures("in_a_clone")
def test_the_command_line_page(capsys):
    page = read(ROOT / "docs" / "command-line.md")
    for line, printed in re.findall(r"^\$ gpupca (.*)\n([^$`]*)", page, re.MULTILINE):
        assert main(shlex.split(line)) == 0
        assert capsys.readouterr().out == printed
    for command in ("fit", "transform", "info"):
        with pytest.raises(SystemExit):
            main([command, "--help"])
        flags = set(re.findall(r"--[\w-]+", capsys.readouterr().out)) - {"--help", "--output"}
        assert not [flag for flag in flags if flag not in page]


def test_the_picture_of_five_methods(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert len(runpy.run_path(ROOT / "examples" / "five_methods.py")["figure"].axes) == 6
    assert Path("methods.png").is_file()


def test_ci_runs_the_readmes_test_command():
    assert read(ROOT / ".ci" / "run").splitlines()[-1] in read(PAGES[0]).splitlines()


def test_the_api_page_names_everything():
    page, names = read(ROOT / "docs" / "api.md"), []
    for kind in (PCA, IncrementalPCA):
        pca, functions = kind().fit([[0, 1], [1, 0]]), inspect.getmembers(kind, inspect.isfunction)
        names += [name for name, value in functions if value.__module__.startswith("gpupca")]
        names += [*vars(pca), *vars(pca.report_)]
    assert not [name for name in names if name[0] != "_" and f"`{name}" not in page]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", read(page)):
        target = page.parent / (path or page.name)
        assert target.is_file()
        headings = re.findall(r"^#+ (.*)", read(target) if anchor else "", re.MULTILINE)
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)]
