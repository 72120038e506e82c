"""The automatic choices, as a table."""

from dataclasses import replace

import pytest

from gpupca.plan import Facts, make_plan, transfer_pays


def facts(samples, features, count, single=True, **others):
    error = 1e-4 if single else 1e-8
    return Facts(samples, features, count, single, error, **{"cheap": "int16", **others})


@pytest.mark.parametrize(
    ("given", "solver", "precision"),
    [
        (facts(150, 4, 2), "svd", "float64"),
        (facts(1797, 64, 2, solver="randomized"), "scatter", "float64"),
        (facts(1_000_000, 128, 16), "scatter", "int16"),
        (facts(1_000_000, 128, 16, cheap="float32"), "scatter", "float32"),
        (facts(1_000_000, 128, 16, cheap=None), "scatter", "float64"),
        (facts(1_000_000, 128, 16, solver="full"), "svd", "float64"),
        (facts(1_000_000, 128, 16, solver="randomized"), "krylov", "float32"),
        (facts(50_000, 2048, 128), "scatter", "int16"),
        (facts(70_000, 784, 50, single=False), "scatter", "int16"),
        (facts(70_000, 784, 700, single=False), "scatter", "float64"),
        (facts(300, 500_000, 20), "scatter", "int16"),
        (facts(8000, 8000, 32), "krylov", "float32"),
        (facts(8000, 8000, 32, single=False), "krylov", "float64"),
        (facts(30_000, 1_000_000, 20), "krylov", "float32"),
        (facts(30_000, 30_000, 2000, memory=12e9), "krylov", "float32"),
    ],
)
def test_first_route(given, solver, precision):
    first = make_plan(given).routes[0]
    assert (first.solver, first.precision) == (solver, precision)


def test_a_plan_ends_in_an_svd_if_memory_allows():
    given = facts(20_000, 20_000, 10)
    assert make_plan(given).routes[-1].solver == "svd"
    assert [route.solver for route in make_plan(replace(given, memory=1e9)).routes] == ["krylov"]
    with pytest.raises(MemoryError, match="svd_solver='auto'"):
        make_plan(replace(given, memory=1e9, solver="full"))


def test_only_heavy_work_pays_for_a_transfer():
    assert transfer_pays(facts(1_000_000, 4096, 100), itemsize=4, cores=4)
    assert not transfer_pays(facts(50_000_000, 16, 4), itemsize=4, cores=16)
    assert not transfer_pays(facts(10_000, 500, 10), itemsize=4, cores=1)
