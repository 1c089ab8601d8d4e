"""What docs/theory.md says."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from rankingcnn.theory import check_theorem_1, expected_errors, ranker_costs, vc_term


@pytest.mark.parametrize("ranks", range(2, 9))
def test_theorem_1_holds_for_every_pattern_of_votes(ranks):
    votes = np.array(list(itertools.product([False, True], repeat=ranks - 1)))
    for y in range(1, ranks + 1):
        by_definition = [
            [k - y + 1 if yes and y <= k else y - k if not yes and y > k else 0 for k, yes in enumerate(row, 1)]
            for row in votes
        ]
        truth = np.full(len(votes), y)
        assert ranker_costs(votes, truth, range(1, ranks)).tolist() == by_definition
        assert (abs(1 + votes.sum(axis=1) - y) <= np.max(by_definition, axis=1)).all()
        assert check_theorem_1(votes, truth, range(1, ranks))["violations"] == 0


def test_theorem_1_holds_for_spread_thresholds_and_ages_beyond_them():
    rng = np.random.default_rng(0)
    found = check_theorem_1(rng.random((5000, 9)) < 0.5, rng.integers(0, 100, 5000), range(20, 65, 5))
    assert found["violations"] == 0 < found["mean_error"] < found["mean_bound"]


def test_the_expected_errors_equal_a_sum_over_all_votes():
    scores, total = [3, 1, 4, 1, 5, 9], 0
    for votes in itertools.product([0, 1], repeat=5):
        chance = math.prod(Fraction(scores[i + vote], scores[i] + scores[i + 1]) for i, vote in enumerate(votes))
        total += chance * sum(abs(sum(votes) - y) for y in range(6))
    softmax = sum(Fraction(a, 23) * abs(i - y) for i, a in enumerate(scores) for y in range(6))
    assert expected_errors(scores) == (total, softmax)


def test_theorem_2_holds_for_three_and_four_ranks():
    for a, b, c, d in np.random.default_rng(0).integers(1, 1000, (200, 4)).tolist():
        ranking, softmax = expected_errors([a, b, c])
        assert ranking < softmax
        ranking, softmax = expected_errors([a, b, c, d])
        gap = 2 * (a + d) * (a * b * d + a * c * c + a * c * d + b * b * d)
        assert softmax - ranking == Fraction(gap, (a + b) * (b + c) * (c + d) * (a + b + c + d))


@pytest.mark.parametrize("ranks", [5, 6, 7, 10, 20, 51])
def test_theorem_2_fails_from_five_ranks(ranks):
    ranking, softmax = expected_errors([1000 if rank == ranks // 2 else 1 for rank in range(ranks)])
    assert ranking > softmax


def test_theorem_3_fails_for_an_estimate_that_is_always_one_too_high():
    ranks, thresholds = np.arange(1.0, 51), range(1, 51)
    votes = ranks[:, None] + 1 > np.array(thresholds)
    worst = ranker_costs(votes, ranks, thresholds).mean(axis=0).max()
    assert worst == pytest.approx(0.02)
    assert abs(1 + votes.sum(axis=1) - ranks).mean() == 1 > worst + vc_term(10**6, 10)
