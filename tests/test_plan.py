"""The automatic choices, as a table."""

from dataclasses import replace

import pytest

from gpupca.hardware import Card
from gpupca.plan import make_plan, transfer_pays
from gpupca.prices import Facts


def facts(samples, features, count, single=True, **others):
    error = 1e-4 if single else 1e-8
    return Facts(samples, features, count, single, error, **{"cheap": "int16", **others})


@pytest.mark.parametrize(
    ("given", "solver", "precision"),
    [
        (facts(150, 4, 2), "plain", "float64"),
        (facts(150, 4, 2, in_parts=True), "svd", "float64"),
        (facts(256, 384, 3), "held", "float64"),
        (facts(256, 384, 3, solver="covariance_eigh"), "plain", "float64"),
        (facts(256, 384, 100), "plain", "float64"),
        (facts(1797, 64, 2, solver="randomized"), "plain", "float64"),
        (facts(1_000_000, 128, 16), "scatter", "int16"),
        (facts(1_000_000, 128, 16, cheap="float32"), "scatter", "float32"),
        (facts(1_000_000, 128, 16, cheap=None), "scatter", "float64"),
        (facts(1_000_000, 128, 16, solver="full"), "svd", "float64"),
        (facts(1_000_000, 128, 16, solver="randomized"), "krylov", "float32"),
        (facts(50_000, 2048, 128), "scatter", "int16"),
        (facts(70_000, 784, 50, single=False), "scatter", "int16"),
        (facts(70_000, 784, 700, single=False), "scatter", "float64"),
        (facts(300, 500_000, 20), "scatter", "int16"),
        (facts(200_000, 1024, 3), "krylov", "float32"),
        (facts(200_000, 1024, 3, in_parts=True, fetch=400), "scatter", "int16"),
        (facts(2000, 100_000, 20), "krylov", "float32"),
        (facts(8000, 8000, None, share=True), "krylov", "float32"),
        (facts(200_000, 768, None, share=True), "scatter", "int16"),
        (facts(100_000, 2000, 50, fill=0.07), "scatter", "float64"),
        (facts(100_000, 50_000, 50, fill=0.002), "krylov", "float64"),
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


H100 = Card("H100", (9, 0), 132, 1.98e9, 3.35e12, 2)
RTX_4090 = Card("RTX 4090", (8, 9), 128, 2.52e9, 1.01e12, 64)


@pytest.mark.parametrize(
    ("given", "on_host", "on_h100", "on_4090"),
    [
        (facts(50_000_000, 16, 4), False, "float16", "float16"),
        (facts(10_000_000, 128, 16), False, "float16", "float16"),
        (facts(500_000, 4096, 128), False, "float16", "float16"),
        (facts(5000, 1_000_000, 20), False, "float16", "float16"),
        (facts(30_000, 30_000, 32), False, "krylov", "krylov"),
        # Where float64 is quick, a cheap pass that must then be refined saves nothing.
        (facts(5_000_000, 256, 32, single=False), False, "float64", "float16"),
        # The transfer hides the arithmetic, and each further pass would pay for it again.
        (facts(10_000_000, 128, 16), True, "float64", "float16"),
        (facts(5_000_000, 32, 4, single=False), True, "float64", "float64"),
        (facts(1_000_000, 16_000, 4), False, "krylov", "krylov"),
        (facts(1_000_000, 16_000, 4), True, "float16", "float16"),
    ],
)
def test_first_route_on_a_card(given, on_host, on_h100, on_4090):
    for card, expected in (H100, on_h100), (RTX_4090, on_4090):
        costs = card.costs(4 if given.single else 8, on_host)
        first = make_plan(replace(given, cheap="float16", costs=costs)).routes[0]
        assert ("krylov" if first.search else first.precision) == expected, card.name


@pytest.mark.parametrize(
    ("given", "cores", "on_h100", "on_4090"),
    [
        (facts(1_000_000, 4096, 100), 16, True, True),
        (facts(2_000_000, 1024, 64), 4, True, True),
        (facts(2_000_000, 1024, 64), 64, False, False),
        (facts(50_000_000, 16, 4), 16, False, False),
        (facts(10_000, 500, 10), 1, False, False),
        (facts(1_000_000, 2048, None, single=False), 16, True, False),
    ],
)
def test_only_heavy_work_pays_for_a_transfer(given, cores, on_h100, on_4090):
    pays = [
        transfer_pays(given, 4 if given.single else 8, cores, card) for card in (H100, RTX_4090)
    ]
    assert pays == [on_h100, on_4090]
    assert transfer_pays(given, 4, cores, Card.best()) >= any(pays)
