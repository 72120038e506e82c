"""The command that checks a card. Nothing here depends on a time."""

import json
import sys

from benchmarks.gpu import __main__ as gpu_command

from .processes import run_python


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
