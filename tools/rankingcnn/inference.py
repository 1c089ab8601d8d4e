"""Intervals and significance, as pure functions on arrays."""

import math
import warnings

import numpy as np

from rankingcnn.ranking import Reals, Rows

RESAMPLES = 1000
DRAWS_AT_ONCE = 4_000_000
ENDS = (0.025, 0.975)


def age_weights(ages: Reals) -> Reals:
    """Weights with a mean of 1, under which each year of age counts alike.

    >>> age_weights(np.array([3.0, 3, 3, 7])).round(2).tolist()
    [0.67, 0.67, 0.67, 2.0]
    """
    _, which, counts = np.unique(np.floor(ages), return_inverse=True, return_counts=True)
    return np.asarray(len(ages) / len(counts) / counts[which])


def bootstrap_means(values: Reals, people: Rows, weights: Reals) -> Reals:
    """95% percentile intervals, as (columns, 2), for the weighted means of (images, columns), without NaNs.

    Whole people are drawn, since the errors on one person's photos are alike.
    """
    from scipy.sparse import csr_array

    _, person = np.unique(people, return_inverse=True)
    count, known = int(person.max()) + 1, ~np.isnan(values)
    summing = csr_array((weights, (person, np.arange(len(person)))))
    totals = np.hstack([summing @ np.where(known, values, 0), summing @ known])
    rng, sums = np.random.default_rng(0), []
    for part in np.array_split(np.arange(RESAMPLES), min(RESAMPLES, -(-RESAMPLES * count // DRAWS_AT_ONCE))):
        times = np.stack([np.bincount(rng.integers(0, count, count), minlength=count) for _ in part])
        sums.append(times.astype(np.float64) @ totals)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a draw may hold no answer of a method
        return np.asarray(np.nanquantile(np.divide(*np.hsplit(np.concatenate(sums), 2)), ENDS, axis=0).T)


def p_smaller(errors: Reals, others: Reals) -> float:
    """A one-sided paired t-test on the images that both have. NaN where they never differ."""
    from scipy.special import stdtr  # scipy.stats takes a second to import, which is most of a small job

    gaps = (errors - others)[~np.isnan(errors + others)]
    if len(gaps) < 2:
        return math.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(stdtr(len(gaps) - 1, gaps.mean() / np.sqrt(gaps.var(ddof=1) / len(gaps))))


def holm(p_values: Reals) -> Reals:
    """Holm's adjusted p-values. A NaN is no test, and stays one.

    >>> holm(np.array([0.01, 0.04, np.nan, 0.03])).round(2).tolist()
    [0.03, 0.06, nan, 0.06]
    """
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def share_interval(share: float, weights: Reals) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval, for as many images as those weights are worth (Kish's number).

    >>> [round(end, 4) for end in share_interval(0, np.ones(100))]
    [0.0, 0.0362]
    """
    from scipy.stats import beta

    images = weights.sum() ** 2 / np.square(weights).sum()
    hits, misses = share * images, (1 - share) * images
    low = beta.ppf(ENDS[0], hits, misses + 1) if share > 0 else 0
    return float(low), float(beta.ppf(ENDS[1], hits + 1, misses) if share < 1 else 1)
