"""Intervals and tests, against SciPy and against simulation."""

import random
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lightsage.models.statistics import Scorecard
from lightsage.reports.compare import compare
from lightsage.reports.exact import ALPHA, Table, is_lower, p_lower
from lightsage.reports.rates import pass_at_k, pass_hat_k, wilson
from lightsage.reports.scorecard import new_score


def counts(most):
    return st.integers(1, most).flatmap(lambda of: st.tuples(st.integers(0, of), st.just(of)))


def tables(most):
    return st.tuples(counts(most), counts(most)).map(lambda pair: Table(*pair[0], *pair[1]))


@given(counts(100_000) | counts(10))
def test_wilson_interval_agrees_with_scipy(count):
    theirs = stats.binomtest(*count).proportion_ci(method="wilson")

    assert wilson(*count) == pytest.approx(tuple(theirs), abs=1e-12)


def test_pass_at_k_of_three_in_five():
    assert (pass_at_k(5, 3, 2), pass_hat_k(5, 3, 2)) == pytest.approx((0.9, 0.3))


@given(counts(9), st.integers(1, 9))
def test_pass_at_k_is_the_mean_over_every_choice_of_k(count, k):
    passed, graded = count
    k = min(k, graded)
    choices = list(combinations([True] * passed + [False] * (graded - passed), k))

    assert pass_at_k(graded, passed, k) == pytest.approx(np.mean([any(c) for c in choices]))
    assert pass_hat_k(graded, passed, k) == pytest.approx(np.mean([all(c) for c in choices]))


@given(tables(12) | tables(20_000))
def test_one_stratum_is_fishers_test(table):
    a, first, b, second = table
    theirs = stats.fisher_exact([[b, second - b], [a, first - a]], alternative="less").pvalue

    assert p_lower([table]) == pytest.approx(theirs, rel=1e-6, abs=1e-14)


@given(st.lists(tables(8), min_size=2, max_size=40))
def test_strata_add_up_as_scipys_distributions_do(strata):
    chances = [1.0]
    for a, first, b, second in strata:
        own = stats.hypergeom.pmf(range(second + 1), first + second, a + b, second)
        chances = np.convolve(chances, own)
    theirs = sum(chances[: sum(table.second_passed for table in strata) + 1])

    assert p_lower(strata) == pytest.approx(theirs, rel=1e-6, abs=1e-14)


def test_single_repeats_are_the_sign_test_at_any_size():
    strata = [Table(1, 1, 0, 1)] * 20_200 + [Table(0, 1, 1, 1)] * 19_800 + [Table(1, 1, 1, 1)] * 9

    assert p_lower(strata) == pytest.approx(stats.binom.cdf(19_800, 40_000, 0.5), rel=1e-6)


@pytest.mark.parametrize("margins", [(5, 5, 5), (5, 6, 4), (7, 7, 9), (3, 9, 6)])
def test_both_tests_together_keep_their_budget_exactly(margins):
    """Every way that three strata of 7 and 7 attempts can fall, with its chance."""
    wrongly = 0
    for seconds in product(*(range(max(m - 7, 0), min(m, 7) + 1) for m in margins)):
        pairs = list(zip(margins, seconds, strict=True))
        if is_lower([Table(m - b, 7, b, 7) for m, b in pairs], [[0], [1], [2]]).lower:
            wrongly += np.prod([stats.hypergeom.pmf(b, 14, m, 7) for m, b in pairs])

    assert 0 < wrongly <= ALPHA


def card(passes, repeats, agent="command:a"):
    cells = [
        new_score(i, None, f"Task {i}", agent, passed=passed, graded=repeats, planned=repeats)
        for i, passed in enumerate(passes)
    ]
    return Scorecard(run_id="run_1", conditions={}, cells=cells)


def simulate(before, after, repeats=5, trials=1000):
    """The share of comparisons that say each thing."""
    chance = random.Random(7)

    def draw(rates):
        return card([sum(chance.random() < r for _ in range(repeats)) for r in rates], repeats)

    said = [compare(draw(before), draw(after)).verdict for _ in range(trials)]
    return {verdict: said.count(verdict) / trials for verdict in ("worse", "better")}


@pytest.mark.parametrize("prompts", [1, 5, 50])
@pytest.mark.parametrize("pattern", [[0.5], [0.9, 0.2, 1, 0.7, 0.5]], ids=["even", "mixed"])
def test_false_alarms_in_both_directions_are_at_most_five_percent(prompts, pattern):
    rates = (pattern * prompts)[:prompts]

    assert sum(simulate(rates, rates, trials=400).values()) <= 0.05


def test_fall_from_90_to_60_percent_is_caught():
    assert simulate([0.9] * 10, [0.6] * 10)["worse"] >= 0.85


def test_one_prompt_that_broke_is_caught_among_nine_that_are_flaky():
    assert simulate([1] + [0.8] * 9, [0] + [0.8] * 9)["worse"] >= 0.95


@pytest.mark.parametrize(
    ("before", "after"), [([4], [2]), ([5, 4, 4, 3], [4, 3, 4, 2]), ([5, 5, 5], [5, 5, 2])]
)
def test_the_repeats_that_it_asks_for_mostly_settle_it(before, after):
    needed = compare(card(before, 5), card(after, 5)).repeats_needed
    rates = [[passed / 5 for passed in side] for side in (before, after)]

    assert 0.7 < simulate(*rates, repeats=needed, trials=200)["worse"] < 0.97
