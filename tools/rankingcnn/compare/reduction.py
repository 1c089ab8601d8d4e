"""Transformations of features. Each is fitted to the training images, and returns the function to apply."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import StandardScaler

from rankingcnn.compare.olpp import affinity, olpp
from rankingcnn.formats.weights import Floats
from rankingcnn.ranking import Reals

Transform = Callable[[Floats], Any]

DIRECTIONS = 1000  # as in the paper
BEFORE_OLPP = 1200  # principal components: OLPP needs fewer dimensions than images
MOST_FOR_PCA = 20_000
LANDMARKS = 1500


def principal_components(train: Floats, most: int = DIRECTIONS) -> Transform:
    """Of the standardised features. The images are shuffled, so the first ones are a fair sample."""
    sample = train[:MOST_FOR_PCA].astype(np.float32)
    scaler = StandardScaler(copy=False).fit(sample)
    count = max(2, min(most, len(sample) // 2, sample.shape[1]))
    pca = PCA(count, copy=False, svd_solver="randomized", iterated_power=2, random_state=0).fit(
        scaler.transform(sample)
    )
    return lambda rows: pca.transform(scaler.transform(rows))


def locality_preserving(ages: Reals, train: Floats) -> Transform:
    points = train.astype(np.float64)
    directions = olpp(points, affinity(points, ages), DIRECTIONS).astype(np.float32)
    return lambda rows: rows @ directions


def unit_length(train: Floats) -> Transform:
    """Centred, with a mean squared length of 1, so that one range of C and one kernel width suit all features."""
    centre = train.mean(axis=0, dtype=np.float32)
    length = np.sqrt(train[:MOST_FOR_PCA].var(axis=0, dtype=np.float32).sum()) or 1
    return lambda rows: (rows - centre) / length


def gaussian_kernel(train: Floats) -> Transform:
    """Nystroem's features, on which a linear SVM stands in for an RBF one. That would take hours at MORPH's size."""
    kernel = Nystroem(gamma=0.5, n_components=min(LANDMARKS, len(train)), random_state=0).fit(train)
    centre = kernel.transform(train[:LANDMARKS]).mean(axis=0)
    return lambda rows: kernel.transform(rows) - centre
