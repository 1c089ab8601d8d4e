"""What a net's last layer is asked about a face: its size, its labels, and how its outputs become an age."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rankingcnn.digests import fingerprint
from rankingcnn.ranking import Reals

Label = int | NDArray[np.uint8]  # a record's label, or the pixels that stand for a vector of targets
Reading = Literal["mode", "mean", "median"]

CERTAIN = 255  # the pixel value of a target of 1


@dataclass(frozen=True)
class Classes:
    """A softmax over groups of ages, each given by its first age."""

    labels: str  # the name of the folder of its LMDBs
    starts: Sequence[int]

    @property
    def outputs(self) -> int:
        return len(self.starts)

    def label(self, age: int) -> int:
        return max(0, bisect.bisect_right(self.starts, age) - 1)


@dataclass(frozen=True)
class Thresholds:
    """A logistic output for each "older than k?". With `soft_years`, an age near k counts as partly older."""

    thresholds: Sequence[int]
    soft_years: float = 0

    @property
    def labels(self) -> str:
        return f"thresholds_{fingerprint(list(self.thresholds), float(self.soft_years))[:8]}"

    @property
    def outputs(self) -> int:
        return len(self.thresholds)

    def label(self, age: int) -> NDArray[np.uint8]:
        """
        >>> Thresholds([29, 30, 31]).label(30).tolist(), Thresholds([29, 30, 31], 1).label(30).tolist()
        ([255, 0, 0], [159, 96, 47])
        """
        past = age - np.array(self.thresholds) - 0.5
        older = 0.5 + 0.5 * np.tanh(past / self.soft_years / 2) if self.soft_years else past > 0
        return np.asarray(np.round(CERTAIN * older), np.uint8)


@dataclass(frozen=True)
class Regression:
    """One output: the age as (age - centre) / spread, so that its gradients are as large as a classifier's."""

    centre: float
    spread: float
    labels = "ages"
    outputs = 1

    def label(self, age: int) -> NDArray[np.uint8]:
        return np.array([age], np.uint8)


Head = Classes | Thresholds | Regression


def classes_of(groups: Sequence[tuple[int, int]]) -> Classes:
    starts = [first for first, _ in groups]
    return Classes(f"classes_{fingerprint(starts)[:8]}", starts)


def class_probabilities(scores: NDArray[np.floating]) -> Reals:
    """The mean softmax over each face's crops, from scores as (faces, crops, classes)."""
    weights = np.exp(scores - scores.max(axis=2, keepdims=True), dtype=np.float64)
    return np.asarray((weights / weights.sum(axis=2, keepdims=True)).mean(axis=1))


def read_classes(probabilities: Reals, class_ages: Sequence[float], reading: Reading) -> Reals:
    """The paper's multi-class CNN takes the mode, and DEX the mean. The median has the least expected error.

    >>> chances = np.array([[0.4, 0.3, 0.3]])
    >>> [read_classes(chances, [20, 30, 50], how).item() for how in ("mode", "mean", "median")]
    [20.0, 32.0, 30.0]
    """
    ages = np.array(class_ages, np.float64)
    if reading == "mean":
        return np.asarray(probabilities @ ages)
    return np.asarray(
        ages[(probabilities if reading == "mode" else probabilities.cumsum(axis=1) >= 0.5).argmax(axis=1)]
    )
