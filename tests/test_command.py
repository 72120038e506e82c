"""The gpupca command, from a file to an answer."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import gpupca
from gpupca import PCA
from gpupca.cli import main

from .processes import ROOT, run_python

WINE = pd.read_csv(ROOT / "examples" / "wine.csv", comment="#")
FEATURES = WINE.drop(columns="cultivar")
READERS = {
    "csv": pd.read_csv,
    "tsv.gz": lambda path: pd.read_csv(path, sep="\t"),
    "parquet": pd.read_parquet,
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that has wine.csv, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples" / "wine.csv", tmp_path)

    def run(line, code=0):
        try:
            found = main(line.split())
        except SystemExit as stop:
            found = stop.code
        printed = capsys.readouterr()
        assert found == code, printed.err
        assert not (code and printed.out)
        assert not list(tmp_path.glob(".*"))
        return printed

    return run


def test_fit_says_what_it_used(run):
    printed = run("fit wine.csv -k 2 --exclude hue,ash --scale --backend cpu")
    assert (
        repr(PCA(2, scale=True).fit(FEATURES.drop(columns=["hue", "ash"])).summary()) in printed.out
    )
    assert "used: alcohol, malic_acid, ash_alkalinity" in printed.out
    assert "set aside: cultivar (text), ash (excluded), hue (excluded)\nbackend: cpu" in printed.out
    assert not printed.err


@pytest.mark.parametrize(
    ("flags", "pca"),
    [
        ("", PCA()),
        ("-k 0.9 --scale", PCA(0.9, scale=True)),
        ("--no-center -k 3 --whiten", PCA(3, center=False, whiten=True)),
    ],
)
def test_json_model_and_scores_agree_with_the_library(flags, pca, run):
    facts, scores = (
        json.loads(run(f"fit {flags} wine.csv --json -o m.npz --scores s.csv").out),
        pca.fit_transform(FEATURES),
    )
    assert_allclose(facts["explained_variance"], pca.explained_variance_)
    assert_allclose(facts["explained_variance_ratio"], pca.explained_variance_ratio_)
    assert (facts["n_samples"], facts["n_features"], facts["columns"]) == (178, 13, list(FEATURES))
    assert facts["set_aside"] == {"cultivar": "text"}
    assert_allclose(gpupca.load("m.npz").transform(FEATURES), scores, atol=1e-9)
    assert_allclose(pd.read_csv("s.csv", index_col="cultivar"), scores, atol=1e-9)
    assert json.loads(run("info m.npz --json").out).items() <= facts.items()
    assert "178 samples of 13 features" in run("info m.npz").out


def test_on_each_backend(run, backend):
    assert json.loads(run(f"fit wine.csv --json -o m.npz --backend {backend}").out)[
        "backend"
    ].startswith(backend)
    run(f"transform m.npz wine.csv -o s.npy --backend {backend}")
    assert_allclose(np.load("s.npy"), PCA().fit_transform(FEATURES), atol=1e-8)


@pytest.mark.parametrize("out", READERS)
@pytest.mark.parametrize("given", ["csv", "parquet"])
def test_there_and_back_by_name_with_labels(given, out, run, monkeypatch):
    monkeypatch.setattr("gpupca.sources.parts.RUN_BYTES", 1000)
    monkeypatch.setattr("gpupca.sources.text.table.BLOCK_CHARACTERS", 3000)
    monkeypatch.setattr("gpupca.sources.text.table.COLUMN_CHARACTERS", 1)
    run("fit wine.csv --scale --whiten -o m.npz")
    other = WINE.iloc[:, ::-1].assign(year=2000 + WINE.index % 3, row_id=WINE.index + 7)
    getattr(other, f"to_{given}")(f"other.{given}", index=False)
    run(f"transform m.npz other.{given} -o s.{out}")
    run(f"transform m.npz s.{out} --inverse -o back.{out}")
    scores, back = READERS[out](f"s.{out}"), READERS[out](f"back.{out}")
    assert_allclose(scores.iloc[:, 3:], gpupca.load("m.npz").transform(FEATURES), atol=1e-9)
    assert list(back) == ["cultivar", "year", "row_id", *FEATURES]
    pd.testing.assert_frame_equal(back.iloc[:, :3], other[list(back)[:3]], check_dtype=False)
    assert_allclose(back[list(FEATURES)], FEATURES, rtol=1e-10)


def test_arrays_and_unnamed_columns(run):
    X = FEATURES.to_numpy("f4")
    np.save("a.npy", X[:100])
    scipy.sparse.save_npz("b.npz", scipy.sparse.csr_array(X[100:]))
    np.savetxt("plain.txt", X)
    assert "lacks 'cultivar'" in run("fit wine.csv -k 2 -o named.npz --scores s.npy").err
    run("fit a.npy b.npz -k 2 -o m.npz")
    for model, inputs in [
        ("m", "a.npy b.npz"),
        ("named", "a.npy b.npz"),
        ("named", "plain.txt"),
        ("m", "wine.csv"),
    ]:
        printed = run(f"transform {model}.npz {inputs} -o t.npy")
        assert ("columns in order" in printed.err) == (model == "named" or inputs == "wine.csv")
        assert_allclose(np.load("t.npy"), np.load("s.npy"), atol=1e-3)
    run("transform m.npz t.npy --inverse -o back.csv")
    assert list(pd.read_csv("back.csv")) == [f"x{at}" for at in range(13)]


def test_a_models_names_show_a_header_of_numbers_and_order_transposed_rows(run):
    spectra = FEATURES.set_axis([str(400 + 10 * at) for at in range(13)], axis=1)
    spectra.to_csv("spectra.csv", index=False)
    spectra.rename(lambda row: f"s{row}").T[::-1].to_csv("turned.csv")
    assert "pass --header" in run("fit spectra.csv").err
    run("fit spectra.csv --header -k 2 -o m.npz --scores s.csv")
    run("transform m.npz spectra.csv -o t.csv")
    run("transform m.npz turned.csv --transpose -o u.csv")
    assert_allclose(pd.read_csv("t.csv"), pd.read_csv("s.csv"))
    assert_allclose(turned := pd.read_csv("u.csv", index_col="id"), pd.read_csv("s.csv"))
    assert turned.index[-1] == "s177"


def test_missing_values(run):
    WINE.assign(hue=WINE.hue.mask(WINE.index < 50)).to_csv("gaps.csv", index=False)
    assert re.search(r"line 2, column 12 \('hue'\).*--missing drop", run("fit gaps.csv", 1).err)
    assert "Dropped 50 of 178" in run("fit gaps.csv --missing drop --scores s.csv").err
    assert pd.read_csv("s.csv").cultivar.tolist() == WINE.cultivar[50:].tolist()
    run("fit wine.csv -o m.npz --scale")
    run("transform m.npz gaps.csv --missing mean -o s.npy")
    filled = FEATURES.assign(hue=WINE.hue.mask(WINE.index < 50, WINE.hue.mean()))
    assert_allclose(np.load("s.npy"), gpupca.load("m.npz").transform(filled), atol=1e-9)


def test_text_stays_text_in_a_spreadsheet_and_a_terminal(run):
    labels = ["=1+1", "+x", "-x", "@a", "-12", 'a,"b"', "NA", "007"]
    frame = pd.DataFrame(
        {"=kind": labels, "pca0": list("abcdefgh"), "@x": range(8), "\x1b[2Jy": [1, 5] * 4}
    )
    frame.to_csv("odd.csv", index=False)
    assert "\x1b" not in run("fit odd.csv -o m.npz --scores s.csv").out
    run("transform m.npz s.csv --inverse -o back.csv")
    run("transform m.npz back.csv -o again.parquet")
    with Path("back.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header[:3] == ["'=kind", "pca0.1", "'@x"]
    assert [row[0] for row in rows] == ["'=1+1", "'+x", "'-x", "'@a", *labels[4:]]
    run("transform m.npz odd.csv -o s.parquet")
    assert pd.read_parquet("s.parquet")["=kind"].tolist() == labels


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("", 2, "choose a command"),
        ("fit", 2, "INPUT"),
        ("fit wine.csv -k 1.5", 2, "neither a whole number"),
        ("fit wine.csv --backend gpu", 2, "not auto, cpu"),
        ("fit wine.csv --sep ab", 2, "--sep must be"),
        ("fit wine.csv --encoding zip", 2, "--encoding"),
        ("fit wine.csv -o scores.csv", 2, "use --scores"),
        ("fit wine.csv --scores s.xlsx", 2, "must end in one of"),
        ("fit wine.csv --scores ./wine.csv", 2, "is an input"),
        ("fit *.csv --scores link.csv", 2, "is an input"),
        ("fit wine.csv --scores absent/s.csv", 2, "no writable folder"),
        ("fit wine.csv --report r.html --color hue", 2, r"set aside: \['cultivar'\]"),
        ("transform m.npz wine.csv", 2, "-o/--output"),
        ("transform m.npz wine.csv -o link.csv", 2, "is an input"),
        ("fit absent.csv", 1, "no file of data at absent.csv"),
        ("fit m.npz", 1, "a model, not data"),
        ("fit wine.csv -k 14", 1, "-k 14 must be between"),
        ("fit wine.csv --columns colour", 1, "no column 'colour'.*'cultivar', 'alcohol'"),
        ("fit wine.csv --columns cultivar,hue", 1, r"line 5, column 1 \('cultivar'\) is 'A'"),
        ("fit wine.csv --encoding utf-16", 1, "--encoding"),
        ("fit nan.npy", 1, "nan.npy contains NaN at row 1, column 0.*--missing drop"),
        ("transform m.npz short.csv -o s.csv", 1, "model needs 'proline'"),
        ("transform m.npz wine.csv --inverse -o s.csv", 1, "model needs 'pca0'"),
        ("transform m.npz nan.npy -o s.csv", 1, "has 2 features"),
        ("transform wine.csv m.npz -o s.csv", 1, "wine.csv cannot be loaded"),
        ("info absent.npz", 1, "absent.npz: No such file"),
        ("fit wine.csv --backend cuda:99", 3, "--backend cuda:99 cannot be used"),
    ],
)
def test_mistakes(line, code, message, run):
    run("fit wine.csv -o m.npz")
    os.link("wine.csv", "link.csv")
    np.save("nan.npy", [[1, 2], [np.nan, 3], [4, 4]])
    WINE.drop(columns="proline").to_csv("short.csv" if "short" in line else "short.txt")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.search(message, run(line, code).err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(("failure", "code"), [(KeyboardInterrupt, 130), (OSError(28, "Full"), 1)])
def test_outputs_appear_together_or_not_at_all(failure, code, run, monkeypatch):
    def fail(*arguments):
        raise failure

    Path("s.csv").write_text("old")
    monkeypatch.setattr(PCA, "save", fail)
    run("fit wine.csv --scores s.csv -o m.npz", code)
    assert Path("s.csv").read_text() == "old"


def test_a_missing_library_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install '.[files]'" in run("fit wine.csv", 3).err


def test_info_and_progress(run, monkeypatch):
    assert "cpu: " in run("info").out
    assert json.loads(run("info --json").out)["backends"][0].startswith("cpu: ")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "wine.csv: 178" in run("fit wine.csv -o m.npz").err
    assert not gpupca.load("m.npz").progress


def test_help_imports_nothing_heavy():
    script = """
import sys
from gpupca.cli import main
try:
    main(["fit", "--help"])
finally:
    assert "numpy" not in sys.modules
"""
    assert "--missing" in run_python("-c", script)
    assert run_python("-m", "gpupca", "--version").startswith("gpupca")


def test_being_terminated_leaves_no_draft(tmp_path):
    script = """
import sys, time, gpupca.cli, gpupca.cli.fit
gpupca.cli.fit.write_rows = lambda *arguments: time.sleep(600)
sys.exit(gpupca.cli.main())
"""
    command = [
        sys.executable,
        "-c",
        script,
        "fit",
        "examples/wine.csv",
        "--scores",
        tmp_path / "s.csv",
    ]
    paths = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": paths}) as process:
        while process.poll() is None and not list(tmp_path.iterdir()):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, list(tmp_path.iterdir())) == (143, [])
