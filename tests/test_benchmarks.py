"""The benchmark command runs. Nothing here depends on a time."""

import re
import sys

from benchmarks import __main__ as command
from benchmarks import measure


def test_a_shortened_run_reports_each_contender(capsys, monkeypatch):
    monkeypatch.setattr(measure, "REST_SECONDS", 0)
    monkeypatch.setattr(sys, "argv", ["", "narrow", "tall", "--share=0.02", "--repeats=1"])
    command.main()
    printed = capsys.readouterr().out
    for name in ("gpupca", "scikit-learn auto", "scikit-learn full"):
        assert len(re.findall(rf"^  {name} +[\d,.]+ +\de-\d\d +[\d,.]+", printed, re.M)) == 2
    assert "geometric mean" in printed
