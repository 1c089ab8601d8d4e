import numpy as np
import pytest
from scipy.stats import binomtest

from rankingcnn.crops import crop_faces
from rankingcnn.metrics import chance_test
from rankingcnn.ranking import ages_from_ranks, search_ranks, spread_thresholds


def test_the_papers_ages_get_its_fifty_thresholds():
    assert spread_thresholds(16, 66, 50) == list(range(16, 66))


@pytest.mark.parametrize("count", range(1, 51))
def test_perfect_votes_miss_by_at_most_half_a_bin(count):
    thresholds, ages = spread_thresholds(16, 66, count), np.arange(16, 67)
    assert len(set(thresholds)) == count and 16 <= min(thresholds) <= max(thresholds) <= 65
    ranks = (ages[:, None] > thresholds).sum(axis=1)
    assert np.abs(ages_from_ranks(ranks, thresholds, 16, 66) - ages).max() <= (np.ceil(51 / (count + 1)) - 1) / 2


def test_a_search_of_fifty_asks_at_most_six_rankers():
    truth, asked = np.arange(51), np.zeros(51)

    def vote(ranker, rows):
        asked[rows] += 1
        return truth[rows] > ranker

    assert search_ranks(vote, 51, 50).tolist() == truth.tolist()
    assert asked.max() == 6


def test_the_chance_test_is_scipys_binomial_test():
    truth = np.arange(60) % 3
    result = chance_test(np.where(np.arange(60) < 15, truth, 0), truth)
    assert result["p_value"] == pytest.approx(binomtest(30, 60, 1 / 3, "greater").pvalue)


def test_ten_crops_take_the_mean_off_before_mirroring():
    face, mean = np.arange(9, dtype=np.uint8).reshape(1, 1, 3, 3), np.eye(3, dtype=np.float32)[None]
    crops = crop_faces(face, mean, 2, "ten")[:, 0].tolist()
    assert crops[:5] == [[[-1, 1], [3, 3]]] * 2 + [[[1, 2], [3, 5]], [[3, 3], [6, 7]], [[3, 5], [7, 7]]]
    assert crops[9] == [[5, 3], [7, 7]]
