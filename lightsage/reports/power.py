"""How many repeats a comparison would need. This is an estimate, by the normal approximation."""

from collections.abc import Sequence
from math import ceil, sqrt
from statistics import NormalDist

from lightsage.reports.exact import ALPHA, Table

_Z_POWER = NormalDist().inv_cdf(0.8)
_MOST = 1000
SMALL_CHANGE = 0.1
Rates = list[tuple[float, float]]


def repeats_needed(tables: Sequence[Table]) -> tuple[int, bool]:
    """Of each cell on each side, for an 80% chance of showing the change that was seen.

    Where next to none was, it is for a change of 10 points, and the flag is false.
    """
    rates = [(t.first_passed / t.first, t.second_passed / t.second) for t in tables]
    alone = (_repeats([pair], ALPHA / 2 / len(rates)) for pair in set(rates))
    needed = min(_repeats(rates, ALPHA * 0.8), *alone)
    if not (seen := needed <= _MOST):
        starts = (max(first, SMALL_CHANGE) for first, _ in rates)
        needed = _repeats([(rate, rate - SMALL_CHANGE) for rate in starts], ALPHA * 0.8)
    return max(ceil(needed), min(min(t.first, t.second) for t in tables) + 1), seen


def _repeats(rates: Rates, alpha: float) -> float:
    if (gap := abs(sum(first - second for first, second in rates))) < 1e-9:
        return float("inf")
    if_alike = sum((a + b) * (1 - (a + b) / 2) for a, b in rates)
    if_not = sum(a * (1 - a) + b * (1 - b) for a, b in rates)
    reach = NormalDist().inv_cdf(1 - alpha) * sqrt(if_alike) + _Z_POWER * sqrt(if_not)
    # With the continuity correction, which an exact test in effect makes.
    return ((reach + sqrt(reach**2 + 4 * gap)) / (2 * gap)) ** 2
