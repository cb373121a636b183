"""How sure a handful of seeds, or of held-out cases, can make us."""

from collections.abc import Sequence

import numpy as np
import scipy  # which loads its slow `stats` only on first use
from numpy.typing import ArrayLike, NDArray

CONFIDENCE = 0.95


def interval(values: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The mean over the first axis, and the half-width of its t interval (NaN for one seed)."""
    seeds = np.asarray(values, dtype=float)
    if len(seeds) < 2:
        return seeds.mean(axis=0), np.full_like(seeds[0], np.nan)
    error = seeds.std(axis=0, ddof=1) / np.sqrt(len(seeds))
    return seeds.mean(axis=0), error * scipy.stats.t.ppf((1 + CONFIDENCE) / 2, len(seeds) - 1)


def rate_interval(rate: float, cases: int) -> tuple[float, float]:
    """Wilson's interval for a rate that was counted on this many cases."""
    bounds = scipy.stats.binomtest(round(rate * cases), cases).proportion_ci(CONFIDENCE, "wilson")
    return bounds.low, bounds.high


def paired_gain(
    before: ArrayLike, after: ArrayLike, clusters: ArrayLike | None = None
) -> tuple[float, float]:
    """The mean change over the same cases, and the half-width of its t interval.

    Args:
        clusters: a label for each case. Cases with one label may err together, as variations of one
            problem do, so the interval then counts the labels and not the cases.
    """
    changes = np.asarray(after, dtype=float) - np.asarray(before, dtype=float)
    labels = np.arange(len(changes)) if clusters is None else np.asarray(clusters)
    sums = np.bincount(np.unique(labels, return_inverse=True)[1], changes - changes.mean())
    return changes.mean().item(), interval(sums)[1].item() * len(sums) / len(changes)


def differ(
    first: Sequence[float], second: Sequence[float], *, pairs: int = 1, cases: int | None = None
) -> bool:
    """Whether two configs' means are further apart than noise would put them: Welch's t-test.

    Args:
        first: one config's score on each seed. With a single seed nothing can be told.
        second: the other's.
        pairs: how many pairs of configs could have been picked. With many, some differ by luck,
            so the threshold is shared out among them (Bonferroni).
        cases: for a rate, how many held-out cases it counts. Seeds can agree exactly on a
            difference of one case, so the luck of that sample is added to the noise.
    """
    groups = [np.asarray(first, dtype=float), np.asarray(second, dtype=float)]
    if min(map(len, groups)) < 2:
        return False
    variances = [group.var(ddof=1) / len(group) for group in groups]
    freedoms = [len(group) - 1 for group in groups]
    if cases:
        variances += [max(group.mean() * (1 - group.mean()), 0) / cases for group in groups]
        freedoms += [cases, cases]
    gap, variance = abs(groups[0].mean() - groups[1].mean()), sum(variances)
    if variance < 1e-24:
        return bool(gap > 1e-12)
    freedom = variance**2 / sum(v**2 / n for v, n in zip(variances, freedoms, strict=True))
    return bool(2 * scipy.stats.t.sf(gap / np.sqrt(variance), freedom) < (1 - CONFIDENCE) / pairs)
