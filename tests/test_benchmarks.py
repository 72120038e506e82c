"""The benchmark suite runs, and reports what it found. Nothing here depends on a time."""

import os
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from benchmarks import __main__ as command
from benchmarks import machine, measure, peers, publish, race, truth
from benchmarks.parts import interfaces, real, sweep, tables, tensors
from benchmarks.records import Case, Entry, Machine, Run
from benchmarks.show import markdown

from .processes import ROOT, run_python

MACHINE = Machine("a processor", 2, 1e10, {"float32": 1e11, "float64": 5e10}, {})


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(measure, "REST_SECONDS", 0)
    monkeypatch.setattr(measure, "SAMPLE_SECONDS", 0)
    monkeypatch.setattr(machine, "READ_BYTES", 2**20)
    monkeypatch.setattr(machine, "GEMM_SIDE", 64)
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(ROOT / "kernels")]))


@pytest.fixture
def run(tmp_path):
    def run(*words):
        out = tmp_path / "out.json"
        assert command.main([*map(str, words), "--repeats=1", "--out", str(out)]) is None
        return Run.load(out)

    return run


def saved(path, **seconds):
    cases = [
        Case("fit", name, "data", 2, [Entry("gpupca", "ours", [each]), Entry("b", "peer", [3])])
        for name, each in seconds.items()
    ]
    Run("a command", "2027-01-01", MACHINE, {}, cases).save(path)
    return str(path)


def test_a_run_writes_json_markdown_and_a_chart(run, tmp_path, capsys):
    found = run("narrow", "tall", "sparse", "stream", "--share=0.01")
    assert [case.part for case in found.cases] == ["fit", "transform"] * 3 + ["fit"]
    for case in found.cases[:4:2]:
        names = " ".join(entry.name for entry in case.entries)
        assert re.match("gpupca scikit-learn auto faiss .*arpack .*full torch.pca_lowrank", names)
        assert case.ours.error < 1e-4
        assert min(case.first_seconds, case.limit_seconds, case.ours.peak_bytes) > 0
    assert found.absent == {"the CUDA backend and the GPU peers": "CuPy is not installed"}
    assert (tmp_path / "out.md").read_text(encoding="utf-8") == markdown.report(found)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert markdown.figures(found) in capsys.readouterr().out


def test_absent_peers_are_named(run, monkeypatch):
    monkeypatch.setattr(peers, "find_spec", lambda name: None)
    found = run("--shape", 200, 30, "-k", 30, "--dtype", "uint8")
    assert "faiss-cpu (not installed); torch (not installed)" in markdown.figures(found)
    assert found.cases[0].what == "200 × 30 uint8, k=30"
    assert all(entry.name.startswith("scikit") for entry in found.cases[0].entries[1:])


def test_a_file_whose_name_is_markup_stays_text(run, tmp_path):
    path = tmp_path / "$^$ `a` &lt.csv"
    path.write_bytes((ROOT / "examples" / "wine.csv").read_bytes())
    found = run("--file", path)
    assert found.cases[0].what.startswith("178 × 13 float64")
    assert r"| \$^\$ \`a\` \&lt.csv |" in markdown.figures(found)


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
@pytest.mark.parametrize("kind", ["constant column", "repeated column", "sparse"])
def test_a_file_with_null_directions(run, tmp_path, shape, kind):
    X = np.random.default_rng(0).random(shape)
    X[:, 1] = 3 if kind == "constant column" else X[:, 0]
    path = tmp_path / ("x.npz" if kind == "sparse" else "x.npy")
    scipy.sparse.save_npz(path, scipy.sparse.csr_array(X)) if kind == "sparse" else np.save(path, X)
    assert run("--file", path).cases[0].ours.error < 1e-10


@pytest.mark.parametrize("shape", [(50, 12), (12, 50)])
def test_the_reference_is_blind_to_an_offset(shape):
    X = np.random.default_rng(0).integers(99, size=shape) / 8
    np.testing.assert_allclose(truth.true_variances(X + 1e12, 5), truth.true_variances(X, 5))
    assert not truth.true_variances(np.full(shape, 0.1), 5).any()


@pytest.mark.parametrize("flag", ["--decay=nan", "--decay=-100", "--share=0", "--seed=-1"])
def test_a_number_out_of_range(flag, capsys):
    with pytest.raises(SystemExit):
        command.main([flag])
    assert "must be finite and" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--file", "missing.npy"], "missing.npy"),
        (["--shape", "9", "5", "-k", "6"], "at most 5"),
        (["--shape", "1", "5"], "at least 2"),
        (["--shape", "1000000000", "1000000"], "GB of memory"),
        (["--compare", str(ROOT / "README.md"), "b.json"], "README.md is not a result"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(words, message, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert message in command.main(words)
    assert not list(tmp_path.iterdir())


def test_results_are_never_overwritten(tmp_path, capsys):
    (tmp_path / "notes.md").write_text("mine")
    with pytest.raises(SystemExit):
        command.main(["--quick", "--out", str(tmp_path / "notes.json")])
    assert "notes.md exists" in capsys.readouterr().err


def test_an_interrupted_run_keeps_its_cases(monkeypatch, run, tmp_path):
    def interrupt(options):
        raise KeyboardInterrupt

    monkeypatch.setitem(command.PARTS, "tall", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run("narrow", "tall", "--share=0.0001")
    assert len(Run.load(tmp_path / "out.json").cases) == 2
    assert "| narrow |" in (tmp_path / "out.md").read_text(encoding="utf-8")


def test_a_missed_promise_fails_the_run(monkeypatch, tmp_path):
    monkeypatch.setattr(peers, "ours", lambda X, k: 1.001 * truth.true_variances(X, k))
    words = ["--shape", "50", "5", "--repeats=1", "--out", str(tmp_path / "out.json")]
    assert command.main(words) == "gpupca missed its accuracy promise on shape."


def test_comparing_two_runs(tmp_path, capsys):
    old, new = saved(tmp_path / "a.json", x=2, y=1, z=1), saved(tmp_path / "b.json", x=0.5, y=1)
    assert command.main(["--compare", old, new]) is None
    printed = capsys.readouterr().out
    assert "| fit | x | 2 s | 500 ms | 4.00× | 1.50× **short** | 6.00× |" in printed
    assert "speed-ups: 2.00×. Cases that only one run has: 1 old, 0 new." in printed
    assert "no case with the same" in command.main(["--compare", old, saved(tmp_path / "c", w=1)])


def test_a_peer_counts_at_its_first_accurate_setting(monkeypatch):
    monkeypatch.setattr(measure, "timed", lambda call: (call()[0], call()))

    def contender(seconds, error):
        return lambda: (seconds, error)

    rising = {"rough": contender(1, 1), "enough": contender(4, 0), "more": contender(5, 0)}
    found = [rising, {"wrong": contender(2, 1)}, {"slow": contender(11, 1), "x": contender(12, 0)}]
    others = [("other", "route", contender(1, 0))]
    case = Case("fit", "", "", 3)
    race.race(case, contender(2, 0), found, 2, lambda result: (result[1], not result[1]), others)
    assert [entry.name for entry in case.entries] == ["gpupca", "other", "enough", "wrong", "slow"]
    assert (case.peer.name, case.lead, case.is_short, case.plan_ratio) == ("enough", 2, True, 2)
    assert replace(case.ours, times=[3, 2, 9]).spread == 0.5


@pytest.mark.parametrize("shape", [(300, 20), (20, 300)])
@pytest.mark.parametrize("decay", [0.9, 0.5])
def test_the_reference_equals_an_svd(shape, decay):
    random = np.random.default_rng(0)
    U, V = (np.linalg.qr(random.standard_normal((side, 20)))[0] for side in shape)
    X = U * decay ** np.arange(20) @ V.T + 3
    expected = np.linalg.svd(X - X.mean(0), compute_uv=False)[:19] ** 2 / (len(X) - 1)
    np.testing.assert_allclose(truth.true_variances(X, 19), expected, rtol=1e-9)
    assert truth.variance_judge(X, 19)(expected)[1]
    assert not truth.variance_judge(X, 19)(np.append(expected[:-1], np.nan))[1]


def test_the_sweep_spans_tiny_to_gigabytes():
    workloads, orders, spectra = zip(*sweep.drawn(0), strict=True)
    sizes = [each.rows * each.columns * np.dtype(each.dtype).itemsize for each in workloads]
    assert (len(sizes), min(sizes) < 2000, max(sizes) > 1e9) == (60, True, True)
    assert (set(orders), set(spectra)) == (set("CF"), set(sweep.SPECTRA))
    assert {each.dtype for each in workloads} == set(sweep.DTYPES)


def test_the_sweep_and_real_data_time_other_routes(run, monkeypatch):
    monkeypatch.setattr(sweep, "COUNT", 4)
    monkeypatch.setattr(sweep, "MOST_ENTRIES", 6e6)
    monkeypatch.setattr(real, "_embeddings", lambda options: [])
    monkeypatch.setattr(peers, "LOWRANK", peers.LOWRANK[:1])
    cases = run("sweep", "real", "--share=0.2").cases
    assert [case.part for case in cases] == ["sweep"] * 4 + ["real"] * 4
    assert all(case.plan_ratio >= 1 for case in (cases[0], cases[4]))
    assert all(e.accurate for case in cases for e in case.entries if e.role != "peer")


def test_each_interface(run, monkeypatch):
    monkeypatch.setattr(interfaces, "SIZES", {"small": interfaces.SIZES["small"]})
    cases = run("interfaces", "--share=0.1", "--threads=1").cases
    assert len({case.name for case in cases if case.name.endswith("1 thread") and case.lead}) == 14


def test_the_methods_beyond_pca(run):
    cases = run("beyond", "--share=0.01").cases
    assert len({case.name.split(",")[0] for case in cases}) == 4
    assert all(case.lead and case.ours.accurate for case in cases)


def test_files_tables_and_tensors(run, monkeypatch):
    monkeypatch.setattr(tables, "TABLES", {"long": (100_000, 4, True)})
    monkeypatch.setattr(tensors, "IMAGES", tensors.IMAGES[:1])
    monkeypatch.chdir(ROOT)
    found = markdown.by_part(run("files", "capped", "tables", "tensors", "--share=0.01").cases)
    assert [len(found[part]) for part in ("files", "tables", "tensors")] == [6, 2, 20]
    assert len(found.get("capped", [])) == 2 * (sys.platform == "linux")


ON_THE_STAND_IN = """
import sys
from tests.stand_in.rehearsal import installed
with installed():
    from benchmarks import __main__, machine, measure
    from benchmarks.gpu import peers
    from benchmarks.parts import cuda
    measure.REST_SECONDS = measure.SAMPLE_SECONDS = 0
    machine.READ_BYTES = cuda.READ_ENTRIES = 2**20
    machine.GEMM_SIDE = cuda.GEMM_SIDE = 16
    peers.find_spec = lambda name: None
    sys.exit(__main__.main(sys.argv[1:]))
"""


def test_a_card_adds_its_own_case(tmp_path):
    out = tmp_path / "out.json"
    run_python("-c", ON_THE_STAND_IN, "--shape", "9000", "128", "--repeats=1", "--out", out)
    case = Run.load(out).cases[-1]
    assert [entry.role for entry in case.entries] == ["ours", "aside", "aside", "peer"]
    assert (case.part, case.peer.name) == ("cuda", "plain CuPy")
    assert min(case.transfer_seconds, case.first_seconds, case.limit_seconds) > 0


def test_the_docs_figures_are_those_of_the_published_results():
    assert publish.PAGE.read_text(encoding="utf-8") == publish.page()
    cases = [case for run in publish.runs() for case in run.cases if case.part == "fit"]
    leads = [case.lead for case in cases if case.name != "stream"]
    readme = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    assert f"{min(leads):.1f} to {max(leads):.1f} times" in readme
    assert f"{markdown.mean_lead(cases):.1f} times in geometric mean" in readme
