"""Pass rates, and how sure they are."""

from math import prod, sqrt
from statistics import NormalDist

from lightsage.models.statistics import Rate

_Z = NormalDist().inv_cdf(0.975)


def wilson(count: int, of: int) -> tuple[float, float] | None:
    """The 95% score interval."""
    if not of:
        return None
    centre = count + _Z**2 / 2
    spread = _Z * sqrt(count * (of - count) / of + _Z**2 / 4)
    low, high = (centre - spread) / (of + _Z**2), (centre + spread) / (of + _Z**2)
    return (low if count else 0.0, high if count < of else 1.0)


def rate(count: int, of: int) -> Rate:
    return Rate(count=count, of=of, rate=count / of if of else None, interval=wilson(count, of))


def pass_hat_k(graded: int, passed: int, k: int) -> float:
    """The chance that all of k attempts pass. Unbiased, as (passed / graded) ** k is not."""
    return prod(max(passed - drawn, 0) / (graded - drawn) for drawn in range(k))


def pass_at_k(graded: int, passed: int, k: int) -> float:
    """The chance that at least one of k attempts passes."""
    return 1 - pass_hat_k(graded, graded - passed, k)
