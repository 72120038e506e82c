"""partial_fit, merge, iterators of batches and IncrementalPCA."""

import copy
import pickle
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.decomposition
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from gpupca import PCA, IncrementalPCA, memory, stream

from .promise import FAST, assert_promise, counts, cut_up, decaying

SAME_WITHOUT_AVX2 = True
B = np.array([[2.0, 0], [-2, 0], [0, 1], [0, -1]])


@pytest.fixture(params=["waiting", "folded"])
def either_way(request, monkeypatch):
    """Small batches wait as rows, and then go into the totals."""
    if request.param == "folded":
        monkeypatch.setattr(stream, "HOST_WAIT", 0)
        monkeypatch.setattr(stream, "CARD_WAIT", 0)


def fed(pca, batches):
    for batch in batches:
        assert pca.partial_fit(batch) is pca
    return pca


@pytest.mark.usefixtures("either_way")
class TestCases:
    @pytest.mark.parametrize("kind", [PCA, IncrementalPCA])
    def test_early_batches_do_not_decide_the_axis(self, kind, backend):
        pca = fed(kind(1, backend=backend), [[[3, 0], [-3, 0]]] + 10 * [[[0, 2], [0, -2]]])
        assert_allclose(pca.components_, [[0, 1]], atol=1e-15)
        assert_allclose(pca.explained_variance_, 80 / 21)

    def test_one_row_at_a_time(self, backend, solver):
        pca = fed(PCA(2, backend=backend, svd_solver=solver), B[:, None])
        for name, value in vars(PCA(2).fit(B)).items():
            if name.endswith("_") and name not in ("report_", "scale_"):
                assert_allclose(getattr(pca, name), value, atol=1e-15, err_msg=name)

    @pytest.mark.parametrize(("share", "count"), [(0.79, 1), (0.81, 2)])
    def test_variance_share(self, share, count, backend):
        assert PCA(share, backend=backend).fit(iter(B[:, None])).n_components_ == count

    def test_weights_that_only_together_pass_one(self, backend):
        pca = PCA(backend=backend)
        for row, weight in zip([*B, [np.nan, 0]] * 4, [0.25, 0.25, 2.25, 2.25, 0] * 4, strict=True):
            pca.partial_fit([row], sample_weight=weight)
        assert_allclose(pca.explained_variance_, [18 / 19, 8 / 19])
        assert pca.n_samples_ == 20

    def test_no_centring(self, backend):
        pca = PCA(center=False, backend=backend).fit(iter((B + np.array([0, 10]))[:, None]))
        assert_allclose(pca.singular_values_**2, [402, 8])
        assert_array_equal(pca.mean_, 0)

    def test_constant_and_dependent_columns_have_no_variance(self, backend, random):
        X = random.standard_normal((90, 3))
        X = np.c_[X, np.full(90, 0.1), X[:, 0] - X[:, 1]]
        pca = PCA(whiten=True, backend=backend).fit(iter(cut_up(random, X)))
        assert_promise(pca, X, once=True)
        assert_array_equal(pca.transform(X)[:, 3:], 0)

    @pytest.mark.parametrize("size", [1e-200, 1e200])
    def test_scaled_columns_of_any_size(self, size, backend, random):
        X = random.standard_normal((50, 4))
        X[:20, 0] = 0
        assert_promise(
            PCA(scale=True, backend=backend).fit(iter((X * size)[:, None])), X, once=True
        )

    @pytest.mark.parametrize("start", [1.7e9, 17 * 10**17])
    def test_times(self, start, backend, random):
        small = np.sort(random.integers(60_000, size=(500, 3)), axis=0) // [1, 7, 900]
        pca = PCA(backend=backend).fit(iter(cut_up(random, small + np.array([start, 0, 0]))))
        assert_promise(pca, small, once=True)

    def test_noise_beside_a_column_in_huge_units(self, backend, random):
        X = random.standard_normal((200, 5)) * [1e9, 1, 1, 1, 1]
        pca = PCA(1, backend=backend).fit(iter(cut_up(random, X)))
        assert pca.noise_variance_ == pytest.approx(PCA(1).fit(X).noise_variance_, rel=1e-6)

    def test_batches_of_every_kind(self, cupy, random):
        import cupyx.scipy.sparse

        X = counts(random, 600, 12).toarray()
        kinds = [np.asfortranarray, cupy.asarray, scipy.sparse.coo_array, np.ndarray.tolist]
        kinds += [
            np.float32,
            lambda part: cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_array(part)),
        ]
        pca = fed(PCA(3), (kind(part) for kind, part in zip(kinds, np.split(X, 6), strict=True)))
        assert pca.components_.dtype == np.float64
        assert_promise(pca, X, once=True)

    def test_a_reused_buffer(self, random):
        X, pca, rows, weights = random.random((40, 3)), PCA(), np.empty((10, 3)), np.empty(10)
        for at in range(4):
            rows[:], weights[:] = X[10 * at : 10 * at + 10], at + 1
            pca.partial_fit(rows, sample_weight=weights)
        assert_promise(pca, X, np.arange(40) // 10 + 1, once=True)

    def test_merge_leaves_both_as_they_were(self, backend, random):
        X = decaying(random, 300, 9) + np.arange(300)[:, None] // 100
        first, second = (
            PCA(k, backend=backend).partial_fit(part) for k, part in [(3, X[:99]), (1, X[99:])]
        )
        merged = first.merge(second)
        for pca, rows in (merged, X), (first, X[:99]), (second, X[99:]):
            assert_promise(pca, rows, once=True)
        assert merged.n_components_ == 3
        assert_promise(merged.partial_fit(X[:5]), np.r_[X, X[:5]], once=True)

    @pytest.mark.parametrize(
        "duplicate", [copy.copy, copy.deepcopy, lambda pca: pickle.loads(pickle.dumps(pca))]
    )
    @pytest.mark.parametrize("rows", [3, 50])
    def test_copies_carry_on_apart(self, duplicate, rows, random):
        X = random.random((rows + 20, 6))
        pca = PCA(2).partial_fit(X[:rows])
        twin = duplicate(pca)
        assert_promise(twin.partial_fit(X[rows:]), X, once=True)
        assert_promise(pca.partial_fit(X[-1:]), np.r_[X[:rows], X[-1:]], once=True)

    @pytest.mark.parametrize(
        ("batch", "weights", "message"),
        [
            ([[1, 2], [3, np.nan]], None, "NaN at row 1, column 1"),
            ([[1, 2, 3]], None, "3 features, but PCA is expecting 2"),
            ([[1, "x"]], None, "not a number"),
            ([[1, 2]], [-1], "not negative"),
            ([[1.7e308, 0], [-1.7e308, 0]], None, "float64"),
            ([1, 2], None, "Expected 2D"),
        ],
    )
    def test_a_rejected_batch_changes_nothing(self, batch, weights, message, backend):
        pca = PCA(backend=backend).partial_fit(B[:3])
        with pytest.raises(ValueError, match=message):
            pca.partial_fit(batch, sample_weight=weights)
        assert_promise(pca.partial_fit(B[3:]), B)

    def test_ctrl_c_at_any_line_leaves_the_earlier_or_the_later_state(self):
        for patience in range(1, 10**4, 3):
            pca, lines = PCA().partial_fit(B[:3]), iter(range(patience))

            def interrupt(frame, event, argument, lines=lines):
                if event == "line" and next(lines, None) is None:
                    raise KeyboardInterrupt
                return interrupt if frame.f_globals["__name__"].startswith("gpupca") else None

            tracer = sys.gettrace()
            with np.errstate():  # An interruption can skip the end of NumPy's own context.
                try:
                    sys.settrace(interrupt)
                    pca.partial_fit(B[3:])
                    break
                except KeyboardInterrupt:
                    pass
                finally:
                    sys.settrace(tracer)
            assert_promise(pca, B[: pca.n_samples_])
        assert 30 < patience < 9000


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_long_stream_is_exact_in_bounded_memory(form, backend, random, monkeypatch):
    monkeypatch.setattr(stream, "HOST_WAIT", 2**21)
    X = counts(random, 100_000, 100).toarray()
    PCA(5, backend=backend).fit(iter([form(X[:30_000])]))  # Compiling would count as memory.
    tracemalloc.start()
    pca = PCA(5, scale=True, backend=backend).fit(map(form, np.split(X, 200)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_promise(pca, X, once=True)
    assert peak < X.nbytes / 3
    assert pca.report_.passes == 1


def test_batches_on_a_card_stay_there(stand_in, random):
    cupy, X = sys.modules["cupy"], decaying(random, 40_000, 30).astype("f4")
    pca = PCA(3).fit(map(cupy.asarray, np.split(X, 40)))
    assert pca.report_.backend == "cuda:0"
    assert stand_in.downloaded < X.nbytes / 10
    assert_promise(pca, X, once=True)
    assert isinstance(pca.transform(map(cupy.asarray, np.split(X, 4))), cupy.ndarray)


def test_it_solves_once_and_only_when_asked(random, monkeypatch):
    solves, solved = [], stream.Stream.solved
    monkeypatch.setattr(stream.Stream, "solved", lambda *a: solves.append(1) or solved(*a))
    pca = fed(PCA(2), random.random((5, 10, 4)))
    assert (pca.n_samples_, pca.n_features_in_, solves) == (50, 4, [])
    pca.transform(pca.components_)
    assert pca.summary()
    assert solves == [1]


def test_too_few_rows_are_reported_when_a_result_is_read(random):
    X, pca = random.random((5, 6)), PCA(4)
    with pytest.raises(ValueError, match="at least two samples"):
        pca.partial_fit(X[:1]).transform(X)
    pca.partial_fit(X[1:3])
    with pytest.raises(ValueError, match=r"n_components=4 .* n_samples=3"):
        pca.components_  # noqa: B018
    assert not hasattr(pca, "mean_")
    assert "PCA" in pca._repr_html_()
    assert_promise(pca.partial_fit(X[3:]), X)
    with pytest.raises(ValueError, match="n_features=6"):
        PCA(7).partial_fit(X)


def test_parameters_can_change_between_batches(either_way, random):
    X = random.random((30, 5))
    pca = PCA(1).partial_fit(X).set_params(n_components=4, scale=True, center=False)
    assert_promise(pca.partial_fit(X[:0]), X, once=True)
    assert pca.n_components_ == 4


def test_a_small_fit_carries_on_and_a_large_one_says_how(random):
    X = random.random((FAST // 8 + 1, 8))
    assert_promise(PCA(2).fit(X[:50]).partial_fit(X[50:]), X, once=True)
    assert_promise(IncrementalPCA(2).fit(X).merge(PCA(2).fit(X[:9])), np.r_[X, X[:9]], once=True)
    large = PCA(2).fit(X)
    for call in (lambda: large.partial_fit(X), lambda: PCA().fit(X[:9]).merge(large)):
        with pytest.raises(ValueError, match=r"exact moments.*IncrementalPCA"):
            call()
    assert_promise(large, X)
    assert PCA(2).partial_fit(X).fit(X[:9]).n_samples_ == 9


def test_a_pickle_holds_moments_and_not_rows(random):
    assert len(pickle.dumps(PCA(2).fit(random.random((10_000, 5))))) < 5000
    wide = random.random((100, 500))
    assert len(pickle.dumps(PCA(2).fit(wide))) < wide.nbytes / 10
    assert PCA(2).fit(wide).partial_fit(wide).n_samples_ == 200


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_half_precision_batches(dtype, value):
    pca = PCA().partial_fit(B.astype(dtype))
    with pytest.raises(ValueError, match="at row 0, column 1"):
        pca.partial_fit(np.array([[1, value]], dtype))
    assert_promise(pca, B)


def test_a_no_data_value_is_refused_on_arrival():
    pca, bad = PCA().partial_fit(np.float32(B)), np.float32([[np.finfo("f4").min, 0]])
    with pytest.raises(ValueError, match="float32 cannot hold"):
        pca.partial_fit(bad)
    assert_promise(pca, B)
    assert_promise(pca.set_params(scale=True).partial_fit(bad), np.r_[B, bad])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_very_many_single_rows(form, random):
    X, pca = random.random((600, 3)), PCA()
    for at in range(600):
        pca.partial_fit(form(X[[at]]), sample_weight=2 if at % 7 else None)
    assert len(pca._stream.waiting) < 100
    assert_promise(pca, X, np.where(np.arange(600) % 7, 2, 1))


def test_an_empty_frame_does_not_fix_the_width():
    assert_promise(PCA().partial_fit(pd.DataFrame()).partial_fit(B), B)


@pytest.mark.parametrize("gap", [1e-5, 1e-6])
def test_incremental_pca_reads_an_array_again_for_its_faintest_axes(gap, random):
    X = random.standard_normal((40_000, 30))
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    pca = IncrementalPCA().fit(X)
    assert_promise(pca, X)
    assert pca.partial_fit(X[:5]).n_samples_ == 40_005


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
def test_transform_batches_cuts_up_data_in_memory(form, short_runs, random):
    X = random.random((100_000, 8))
    pca = PCA().fit(X)
    batches = list(pca.transform_batches(form(X)))
    assert len(batches) > 2
    assert_allclose(np.concatenate(batches), pca.transform(X), atol=1e-12)
    X[99_000, 1] = np.nan
    with pytest.raises(ValueError, match="row 99000, column 1"):
        list(pca.transform_batches(form(X)))


def test_a_pickle_from_version_0_1_still_works():
    pca = PCA(1).fit(B)
    del pca.progress, pca._stream
    old = pickle.loads(pickle.dumps(pca))
    assert_array_equal(old.transform(B), pca.transform(B))
    assert_promise(old.fit(2 * B), 2 * B)


def test_merge_checks_its_partner():
    frame = pd.DataFrame(B, columns=["a", "b"])
    pca = PCA().fit(frame)
    with pytest.raises(ValueError, match="Column 0 of the other fit is 'b'"):
        pca.merge(PCA().fit(frame[["b", "a"]]))
    with pytest.raises(ValueError, match="other fit has 1 columns"):
        pca.merge(PCA().fit(B[:, :1]))
    with pytest.raises(NotFittedError):
        pca.merge(PCA())
    with pytest.raises(TypeError, match="gpupca"):
        pca.merge(sklearn.decomposition.PCA().fit(B))
    idle = PCA().partial_fit(B[:0])
    assert list(idle.merge(pca).feature_names_in_) == ["a", "b"]


def test_a_stream_too_wide_is_refused_at_once_but_a_list_is_fitted(random, monkeypatch):
    monkeypatch.setattr(memory, "host_bytes", lambda: 2e8)
    batches = list(random.random((6, 40, 5000)))
    remaining = iter(batches)
    with pytest.raises(MemoryError, match=r"5,000 columns.*0\.800 GB.*list of batches"):
        PCA(2).fit(remaining)
    assert len(list(remaining)) == 5
    for kind in (PCA, IncrementalPCA):
        assert_promise(kind(2).fit(batches), np.concatenate(batches))


def test_a_wide_stream_with_few_rows_never_makes_its_scatter_matrix(random):
    X = random.random((30, 5000))
    tracemalloc.start()
    pca = PCA(2).fit(iter(X[:, None]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_promise(pca, X)
    assert peak < 8 * 5000**2 / 10


@pytest.mark.parametrize("container", [list, iter])
class TestBatches:
    def test_a_bad_one_is_named_and_the_fit_survives(self, container):
        pca = PCA(1).fit(B)
        for bad, message in (np.full((2, 2), np.inf), "infinity at row 0"), (np.eye(3), "has 3"):
            for method in (pca.fit, pca.partial_fit, pca.transform):
                with pytest.raises(ValueError, match=f"batch 2.*{message}"):
                    method(container([B, B[:0], bad]))
        assert_promise(pca, B)

    def test_of_a_pair_the_first_is_used(self, container):
        pairs = [(B[:2], 9 * B[:2]), [B[2:], [0, 1]]]
        pca = PCA().fit(container(pairs))
        assert_promise(pca, B)
        assert_allclose(pca.transform(container(pairs)), B, atol=1e-15)

    def test_weights_run_through_them(self, container):
        batches = [B[:1], B[1:]]
        assert_promise(PCA().fit(container(batches), sample_weight=[1, 1, 9, 9]), B, [1, 1, 9, 9])
        for count in (3, 5):
            with pytest.raises(ValueError, match="one weight for each row"):
                PCA().fit(container(batches), sample_weight=np.ones(count))

    def test_their_column_names_must_agree(self, container):
        frame = pd.DataFrame(B, columns=["a", "b"])
        assert list(PCA().fit(container([frame, frame])).feature_names_in_) == ["a", "b"]
        with pytest.raises(ValueError, match=r"(?s)batch 1.*same order"):
            PCA().fit(container([frame, frame[["b", "a"]]]))

    def test_each_method_takes_them(self, container, random):
        X = random.random((20, 3))
        pca = PCA(3).fit(X * 2)
        for method in (pca.transform, pca.inverse_transform, pca.score_samples, pca.score):
            assert_allclose(method(container(np.split(X, 4))), method(X))


def test_transform_batches_is_lazy():
    remaining = iter([B, 2 * B, 3 * B])
    scores = PCA().fit(B).transform_batches(remaining)
    assert_allclose(next(scores), B)
    assert len(list(remaining)) == 2


def test_an_iterator_is_read_only_once():
    batches = iter([B])
    with pytest.raises(TypeError, match="reads X twice"):
        PCA().fit_transform(batches)
    pca = PCA().fit(batches)
    with pytest.raises(ValueError, match="only once"):
        pca.transform(batches)


def test_incremental_pca_has_what_scikit_learns_has(random):
    X = decaying(random, 200, 6) + 3
    kinds = IncrementalPCA, sklearn.decomposition.IncrementalPCA
    ours, theirs = (kind(6, whiten=True, batch_size=50).fit(X) for kind in kinds)
    assert theirs.get_params().items() <= ours.get_params().items()
    for name in (name for name in vars(theirs) if name.endswith("_")):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12, err_msg=name)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-10)
    assert ours.partial_fit(X, None, False).n_samples_seen_ == 400
    assert_allclose(IncrementalPCA(1, scale=True).fit(X).var_, X.var(0))
