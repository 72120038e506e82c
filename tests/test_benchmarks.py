"""The benchmark command runs. Nothing here depends on a time."""

import json
import os
import re
import sys

from benchmarks import __main__ as command
from benchmarks import measure, tables, tensors
from benchmarks.gpu import __main__ as gpu_command

from .processes import ROOT, run_python


def test_a_shortened_run_reports_each_contender(capsys, monkeypatch):
    monkeypatch.setattr(measure, "REST_SECONDS", 0)
    monkeypatch.setattr(sys, "argv", ["", "narrow", "tall", "--share=0.02", "--repeats=1"])
    command.main()
    printed = capsys.readouterr().out
    for name in ("gpupca", "scikit-learn auto", "scikit-learn full"):
        assert len(re.findall(rf"^  {name} +[\d,.]+ +\de-\d\d +[\d,.]+", printed, re.M)) == 2
    assert "geometric mean" in printed


def test_a_shortened_run_of_sparse_data_a_stream_and_files(capsys, monkeypatch):
    monkeypatch.setattr(measure, "REST_SECONDS", 0)
    parts = ["sparse", "stream", "files", "capped"]
    monkeypatch.setattr(sys, "argv", ["", *parts, "--share=0.01", "--repeats=1"])
    monkeypatch.chdir(ROOT)
    command.main()
    printed = capsys.readouterr().out
    assert len(re.findall(r"fit: [\d.]+× scikit-learn", printed)) + ("× torch" in printed) == 2
    assert printed.count("of the time in memory") == 6
    assert "ten times the rows" in printed or sys.platform != "linux"


def test_a_shortened_run_of_tables_and_tensors(capsys, monkeypatch):
    monkeypatch.setattr(measure, "REST_SECONDS", 0)
    monkeypatch.setattr(tables, "TABLES", {"long": (100_000, 4, True)})
    monkeypatch.setattr(tensors, "SMALL_CALLS", 1)
    monkeypatch.setattr(sys, "argv", ["", "tables", "tensors", "--share=0.001", "--repeats=1"])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(ROOT / "kernels")]))
    command.main()
    printed = capsys.readouterr().out
    assert [printed.count(text) for text in ("of pandas's;", "partial_fit", "accurate")] == [
        1,
        6,
        2,
    ]


def test_the_gpu_command_rehearses_on_the_stand_in(tmp_path):
    parts = ["tests", "measurements", "narrow", "wide", "host", "sparse"]
    run_python("-m", "benchmarks.gpu", *parts, "--rehearse", "--out", tmp_path / "out.json")
    results = json.loads((tmp_path / "out.json").read_text())
    assert results["card"] == "rehearsal"
    assert list(results["parts"]) == ["card", *parts]
    for part in parts[2:]:
        records = [record for record in results["parts"][part]["records"] if "error" in record]
        assert all(record["error"] < 1e-4 for record in records if record["contender"] == "gpupca")
        assert records
        assert part == "sparse" or any("plain CuPy" in record["contender"] for record in records)


def test_the_gpu_command_carries_on_past_a_crash_and_a_hang(tmp_path, monkeypatch):
    scripts = {
        "card": """print('result: {"name": "A Card"}')""",
        "narrow": "import os; os.abort()",
        "tall": """print('result: {"seconds": 1}'); import time; time.sleep(100)""",
        "host": "",
    }
    monkeypatch.setattr(
        gpu_command, "command_for", lambda name, _: [sys.executable, "-c", scripts[name]]
    )
    monkeypatch.setitem(gpu_command.PARTS, "tall", 2)
    monkeypatch.setattr(sys, "argv", ["", *scripts, "--out", str(tmp_path / "out.json")])
    assert gpu_command.main() == "Not completed: narrow, tall"
    results = json.loads((tmp_path / "out.json").read_text())
    assert results["card"] == "A Card"
    assert [part["status"] for part in results["parts"].values()] == [
        "ok",
        "failed",
        "timed out",
        "ok",
    ]
    assert results["parts"]["tall"]["records"] == [{"seconds": 1}]
