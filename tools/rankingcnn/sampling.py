"""An order of training images in which the young ages come equally often.

A net that is unsure answers with the ages that it has seen most. UTKFace has 65 faces aged 11 and 2,197 aged 26.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

MOST_REPEATS = 8  # of an image in one pass, or the net would learn a rare age's few faces by heart

Numbers = NDArray[np.integer]


class EvenOrder:
    """Endless passes, each as long as the data and shuffled anew. The older ages keep their share of a pass."""

    def __init__(self, ages: Sequence[int], until: int, seed: int) -> None:
        self._by_age = np.argsort(ages, kind="stable")
        self._ends = np.cumsum(repeats(np.array(ages)[self._by_age], until))
        self._seed = seed
        self._pass = lru_cache(maxsize=2)(self._draw_pass)

    def records(self, places: Numbers) -> Numbers:
        passes, within = np.divmod(places, len(self._ends))
        return np.array([self._pass(number)[place] for number, place in zip(passes.tolist(), within, strict=True)])

    def _draw_pass(self, number: int) -> Numbers:
        """Marks at even steps give each image its repeats, rounded up or down."""
        rng = np.random.default_rng([self._seed, number])
        marks = rng.random() + np.arange(len(self._ends))
        return rng.permutation(self._by_age[np.searchsorted(self._ends[:-1], marks, side="right")])


def repeats(ages: Numbers, until: int) -> NDArray[np.float64]:
    """How often each image comes in a pass, on average.

    >>> repeats(np.array([5, 20, 20, 20, 60, 60]), until=30).round(2).tolist()
    [2.0, 0.67, 0.67, 0.67, 1.0, 1.0]
    """
    counts = np.bincount(ages)
    young = np.sort(counts[: until + 1])
    young = young[young > 0]
    # What the rarest ages cannot fill is shared among the others.
    left = young.sum() - MOST_REPEATS * (young.cumsum() - young)
    quota = (left / np.arange(len(young), 0, -1)).max(initial=0)
    return np.where(ages <= until, np.minimum(quota / counts[ages], MOST_REPEATS), 1)
