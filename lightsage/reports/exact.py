"""Exact tests of whether one side passes less often than another.

If the sides are alike, each stratum's passes fall between them by chance, so one side's passes are
hypergeometric. The strata's sum gives the exact form of the Cochran-Mantel-Haenszel test.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from operator import mul
from typing import NamedTuple

ALPHA = 0.025
"""For "worse", and the same for "better": 5% in all."""
_FOR_PARTS = ALPHA / 2
# Tails this thin are dropped, which keeps 100,000 attempts quick.
_NEGLIGIBLE = 1e-18
_ROUNDING = 1 + 1e-9
Margins = tuple[int, int, int]


class Table(NamedTuple):
    """One stratum. It is the second side that may be lower."""

    first_passed: int
    first: int
    second_passed: int
    second: int

    @property
    def margins(self) -> Margins:
        return self.first, self.second, self.first_passed + self.second_passed

    def swapped(self) -> Table:
        return Table(self.second_passed, self.second, self.first_passed, self.first)


class _Chances:
    """Of each count of passes, from `least` up."""

    def __init__(self, least: int, weights: list[float]) -> None:
        total = sum(weights)
        kept = [i for i, weight in enumerate(weights) if weight > total * _NEGLIGIBLE]
        self.least = least + kept[0]
        self.chances = [weight / total for weight in weights[kept[0] : kept[-1] + 1]]

    def __add__(self, other: _Chances) -> _Chances:
        own, theirs = self.chances, other.chances[::-1]
        shifts = range(1 - len(theirs), len(own))
        sums = [sum(map(mul, own[max(s, 0) :], theirs[max(-s, 0) :], strict=False)) for s in shifts]
        return _Chances(self.least + other.least, sums)

    @cached_property
    def cumulative(self) -> list[float]:
        return list(accumulate(self.chances))

    def at_most(self, count: int) -> float:
        index = min(count - self.least, len(self.chances) - 1)
        return min(self.cumulative[index], 1) if index >= 0 else 0


def _hypergeometric(first: int, second: int, passes: int) -> _Chances:
    def ratio(count: int) -> float:
        """Of the chance of `count + 1` to that of `count`."""
        return (passes - count) * (second - count) / ((count + 1) * (first - passes + count + 1))

    # Outwards from the likeliest count, so that nothing overflows.
    mode = (passes + 1) * (second + 1) // (first + second + 2)
    above = accumulate(map(ratio, range(mode, min(passes, second))), mul, initial=1.0)
    least = max(passes - first, 0)
    below = accumulate((1 / ratio(count) for count in reversed(range(least, mode))), mul)
    return _Chances(least, [*reversed(list(below)), *above])


@lru_cache(maxsize=4096)
def _by_chance(strata: tuple[Margins, ...]) -> _Chances:
    """By halves. They are sorted, so most halves of a large run are alike."""
    if len(strata) == 1:
        return _hypergeometric(*strata[0])
    half = 1 << (len(strata) - 1).bit_length() - 1
    return _by_chance(strata[:half]) + _by_chance(strata[half:])


def _null(tables: Iterable[Table]) -> _Chances:
    return _by_chance(tuple(sorted(table.margins for table in tables)))


def p_lower(tables: Sequence[Table]) -> float:
    """The chance that the second side would pass this seldom, if the sides were alike."""
    return _null(tables).at_most(sum(table.second_passed for table in tables))


class Outcome(NamedTuple):
    p: float
    """Of all strata together."""
    overall: bool
    parts: list[int]
    """Those that are lower on their own."""

    @property
    def lower(self) -> bool:
        return self.overall or bool(self.parts)


def is_lower(tables: Sequence[Table], parts: Sequence[Sequence[int]]) -> Outcome:
    """Tests all strata together, and each of `parts` alone. All of it errs at most ALPHA.

    A small part has few possible p-values, and mostly none that is low enough. So the parts share
    a threshold that is set by the chance that they really have of reaching it, and whatever they
    cannot spend goes to the overall test. That depends on the margins alone, so it stays exact.
    """
    shapes = [tuple(tables[index] for index in part) for part in parts]
    counted = Counter(shapes)
    threshold, spent = _threshold(counted)
    low = {shape for shape in counted if p_lower(shape) <= threshold}
    p = p_lower(tables)
    found = [index for index, shape in enumerate(shapes) if shape in low]
    return Outcome(p, p <= (ALPHA - spent) * _ROUNDING, found)


def _threshold(shapes: Counter[tuple[Table, ...]]) -> tuple[float, float]:
    """The highest p-value that the parts can afford, and the chance that one reaches it."""
    steps: dict[float, float] = defaultdict(float)
    for shape, count in shapes.items():
        null = _null(shape)
        for index in range(bisect_left(null.cumulative, _FOR_PARTS)):
            steps[null.cumulative[index]] += count * null.chances[index]
    threshold = spent = 0.0
    for p in sorted(steps):
        if spent + steps[p] > _FOR_PARTS:
            break
        threshold, spent = p, spent + steps[p]
    return threshold, spent
