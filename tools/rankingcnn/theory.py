"""Chen et al.'s three theorems as arithmetic. docs/theory.md says which of them hold."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from rankingcnn.ranking import Reals, Votes


def ranker_costs(votes: Votes, ranks: Reals, thresholds: Sequence[int]) -> Reals:
    """Theorem 1's e_k as (images, rankers): how far a wrong vote lies from the truth. Ages serve as ranks too.

    >>> ranker_costs(np.array([[0, 1, 1, 1]], bool), np.array([3]), [1, 2, 3, 4]).tolist()
    [[2.0, 0.0, 1.0, 2.0]]
    """
    above = ranks[:, None] - np.array(thresholds, np.float64)
    return np.asarray(np.maximum(np.where(votes, 1 - above, above), 0), np.float64)


def ranks_of(ages: Reals, thresholds: Sequence[int]) -> Reals:
    """The paper's y, which counts from 1."""
    return np.asarray(1 + np.searchsorted(thresholds, ages), np.float64)


def check_theorem_1(votes: Votes, ages: Reals, thresholds: Sequence[int]) -> dict[str, float]:
    """|r(x) - y| <= max_k e_k(x), on each image.

    >>> check_theorem_1(np.array([[0, 1, 1, 1]], bool), np.array([30.0]), [28, 29, 30, 31])
    {'violations': 0, 'mean_error': 1.0, 'mean_bound': 2.0}
    """
    ranks = ranks_of(ages, thresholds)
    errors = np.abs(1 + votes.sum(axis=1) - ranks)
    bounds = ranker_costs(votes, ranks, range(1, len(thresholds) + 1)).max(axis=1)
    means = {"mean_error": float(errors.mean()), "mean_bound": float(bounds.mean())}
    return {"violations": int((errors > bounds).sum()), **means}


def expected_errors(scores: Sequence[int | Fraction]) -> tuple[Fraction, Fraction]:
    """Theorem 2's expected errors, summed over the true rank: of ranking, and of softmax. They are exact.

    Ranker i votes yes with probability a_(i+1) / (a_i + a_(i+1)), and softmax draws i with a_i / sum(a).

    >>> tuple(map(str, expected_errors([1, 1, 12, 1, 1])))
    ('2245/338', '53/8')
    """
    ranks = [Fraction(1)]
    for lower, upper in itertools.pairwise(scores):
        yes = Fraction(upper) / (lower + upper)
        ranks = [
            stay * (1 - yes) + rise * yes for stay, rise in zip([*ranks, Fraction()], [Fraction(), *ranks], strict=True)
        ]
    distances = [sum(abs(rank - truth) for truth in range(len(scores))) for rank in range(len(scores))]

    def error(chances: Sequence[Fraction]) -> Fraction:
        return sum((chance * distance for chance, distance in zip(chances, distances, strict=True)), Fraction())

    return error(ranks), error([Fraction(score) / sum(scores) for score in scores])


def vc_term(samples: int, vc_dimension: int, delta: float = 0.05) -> float:
    """What Theorem 3 adds to the worst ranker's mean training cost, to bound the MAE.

    >>> round(vc_term(43_490, 11_411_970))
    109
    """
    return 2 * math.sqrt((vc_dimension * math.log(2 * samples) + math.log(2 / delta)) / samples)
