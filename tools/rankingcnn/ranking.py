"""The arithmetic of ranking: thresholds, votes and ages. Equation numbers are Chen et al.'s."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

Votes = NDArray[np.bool_]  # (images, rankers), from the youngest threshold up
Rows = NDArray[np.intp]
Reals = NDArray[np.float64]


def spread_thresholds(youngest: int, oldest: int, count: int) -> list[int]:
    """`count` thresholds k for "older than k?", which cut the ages into equal bins.

    >>> spread_thresholds(16, 20, 4)
    [16, 17, 18, 19]
    >>> spread_thresholds(21, 60, 3)
    [30, 40, 50]
    """
    ages = oldest - youngest + 1
    return [youngest - 1 + (2 * cut * ages + count + 1) // (2 * count + 2) for cut in range(1, count + 1)]


def ages_from_ranks(ranks: Rows, thresholds: Sequence[int], youngest: int, oldest: int) -> Reals:
    """Eq. 2 in years: n yes votes give the middle of the ages between thresholds n and n + 1.

    With one threshold a year, that is the youngest age plus the votes.

    >>> ages_from_ranks(np.array([0, 3]), [16, 17, 18, 19], 16, 20).tolist()
    [16.0, 19.0]
    >>> ages_from_ranks(np.array([0, 3]), [30, 40, 50], 21, 60).tolist()
    [25.5, 55.5]
    """
    edges = np.array([youngest - 1, *thresholds, oldest], np.float64)
    return ((edges[:-1] + 1 + edges[1:]) / 2)[ranks]


def ages_from_votes(votes: Votes, thresholds: Sequence[int], span: tuple[int, int]) -> Reals:
    """Eq. 2: the yes votes are counted, wherever they lie.

    >>> ages_from_votes(np.array([[1, 0, 1]], bool), [16, 17, 18], (16, 19)).tolist()
    [18.0]
    """
    return ages_from_ranks(votes.sum(axis=1), thresholds, *span)


def margin(scores: NDArray[np.floating]) -> Reals:
    """Eq. 2's f(x), from a logistic output or from softmax scores for no and yes.

    >>> margin(np.array([[2.0]])).tolist(), margin(np.array([[5.0, 3.0]])).tolist()
    ([2.0], [-2.0])
    """
    wide = scores.astype(np.float64)
    return wide[:, 1] - wide[:, 0] if wide.shape[1] == 2 else wide[:, 0]


def yes_probability(margins: NDArray[np.floating]) -> Reals:
    """The mean probability of "older" over each image's crops, from margins as (images, crops, ...).

    >>> yes_probability(np.array([[0.0, 0.0], [0.0, np.log(9)]])).round(2).tolist()
    [0.5, 0.7]
    """
    return np.asarray(0.5 + 0.5 * np.tanh(margins / 2, dtype=np.float64).mean(axis=1))


def says_yes(probabilities: Reals) -> NDArray[np.bool_]:
    """For one crop, this is eq. 2's f(x) > 0."""
    return probabilities > 0.5


def inconsistent(votes: Votes) -> NDArray[np.bool_]:
    """Which images got a yes at a threshold above one where they got a no.

    >>> inconsistent(np.array([[1, 1, 0], [1, 0, 1]], bool)).tolist()
    [False, True]
    """
    return np.asarray((votes[:, 1:] & ~votes[:, :-1]).any(axis=1))


def search_ranks(vote: Callable[[int, Rows], NDArray[np.bool_]], images: int, rankers: int) -> Rows:
    """Ranks by bisection, equal to eq. 2's wherever votes are consistent.

    `vote(ranker, rows)` answers for some images, and each ranker is called at most once.

    >>> truth = np.array([0, 3, 7])
    >>> search_ranks(lambda ranker, rows: truth[rows] > ranker, 3, 7).tolist()
    [0, 3, 7]
    """
    ranks = np.zeros(images, np.intp)
    pending = [(0, rankers, np.arange(images))]
    while pending:
        low, high, rows = pending.pop()
        if low == high:
            ranks[rows] = low
        elif len(rows):
            middle = (low + high) // 2
            older = vote(middle, rows)
            pending += [(middle + 1, high, rows[older]), (low, middle, rows[~older])]
    return ranks
